"""Telling a change from chance and noise."""
