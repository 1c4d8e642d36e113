"""Runs in a slot actor, which holds one GPU or a share of a CPU and supervises one rank at a time."""
