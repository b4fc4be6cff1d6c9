"""Reading files and data frames, matching labels, and encoding columns as features."""
