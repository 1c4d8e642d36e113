"""What the ranks did to the verdict of one cell. Pure functions."""
