"""Runs in a rank, and in every Python process that a rank starts."""
