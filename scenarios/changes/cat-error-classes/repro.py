"""A rank that gathered no results used to get a RuntimeError."""

import contextlib
import sys

import torch

caught = (RuntimeError, ValueError) if "--catch-both" in sys.argv else RuntimeError
with contextlib.suppress(caught):
    torch.cat([])
