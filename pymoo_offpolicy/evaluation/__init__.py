"""The statistics of held-out evaluation: scores, bounds and tests. Numbers, and no words."""
