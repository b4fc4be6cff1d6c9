"""What a report adds under expected scalarised returns: utilities, dominance and distributions."""
