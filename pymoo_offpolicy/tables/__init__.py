"""Files and frames, their labels, and the encoding of their columns."""
