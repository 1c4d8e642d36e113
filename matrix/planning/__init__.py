"""Axes and scenarios to cells."""
