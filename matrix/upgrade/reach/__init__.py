"""Which parts of the catalogue the user's jobs reach."""
