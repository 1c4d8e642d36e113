"""A tensor's dimensions could have names."""

import sys

import torch

batch = torch.ones(2, 3)
total = batch.sum(1) if "--by-position" in sys.argv else batch.refine_names("row", "feature").sum("feature")
assert total.tolist() == [3, 3]
