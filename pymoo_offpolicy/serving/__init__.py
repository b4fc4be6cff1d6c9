"""A policy that acts, and its file."""
