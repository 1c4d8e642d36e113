"""The only place with Ray."""
