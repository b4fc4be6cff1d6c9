"""Checks of arguments, lookup by name, and Adam."""
