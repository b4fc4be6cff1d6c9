"""The hypervolume, and choosing subsets by it. Nothing here knows of logs."""
