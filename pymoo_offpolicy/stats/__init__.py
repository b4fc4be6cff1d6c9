"""Statistics that know nothing of logs: bounds, tails, outliers, folds and regressions."""
