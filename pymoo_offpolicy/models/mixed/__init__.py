"""Columns of many categories, as random effects around any reward model."""
