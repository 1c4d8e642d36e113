"""Why the sides differ: one cause for all the changes that it explains."""
