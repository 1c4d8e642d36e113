"""The questions that decide an upgrade."""
