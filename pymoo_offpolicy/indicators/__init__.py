"""The hypervolume indicator and subset selection. Nothing here depends on logs."""
