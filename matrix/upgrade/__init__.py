"""The cells of two sides to a decision. It runs nothing."""
