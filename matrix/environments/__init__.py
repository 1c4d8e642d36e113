"""A torch request to a cached interpreter."""
