"""Runs in the processes that start ranks and clean up after them: the root keeper and the fork servers."""
