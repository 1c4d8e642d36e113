"""The plain values and helpers that every other package uses."""
