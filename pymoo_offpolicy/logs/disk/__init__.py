"""Logs that stay on disk, as the blocks that `map_blocks` would make of them in memory."""
