"""Runs inside the interpreter under test: standard library only, Python 3.7 and up.

There it is loaded as `_matrix_rank`, so imports between these modules must be relative.
"""
