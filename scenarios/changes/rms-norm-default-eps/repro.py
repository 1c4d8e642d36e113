"""The default eps of bfloat16 used to outweigh small activations."""

import math
import sys

import torch
import torch.nn.functional as F

small = torch.full((8,), 0.01, dtype=torch.bfloat16)
eps = torch.finfo(small.dtype).eps if "--explicit-eps" in sys.argv else None
got = F.rms_norm(small, (8,), eps=eps)[0].item()
assert math.isclose(got, 0.1125, rel_tol=0.02), f"the default eps is smaller: the result is {got}"
