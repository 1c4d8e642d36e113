"""Runs in the host actor, of which each node has one."""
