"""A policy that acts, its arithmetic and its file. Nothing here needs more than NumPy."""
