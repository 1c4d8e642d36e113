"""Runs in the driver, the process of the `matrix` command."""
