"""Observations to verdicts, and verdicts to changes. Pure functions."""
