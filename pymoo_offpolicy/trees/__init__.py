"""The search for a short decision tree that collects the most of a table of scores."""
