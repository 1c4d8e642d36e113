"""A query that may attend to nothing used to give NaN."""

import sys

import torch
import torch.nn.functional as F

tokens = torch.ones(1, 1, 2, 8)
mask = torch.tensor([[True, True], [False, False]])
output = F.scaled_dot_product_attention(tokens, tokens, tokens, mask)
if "--fill-by-hand" in sys.argv:
    output = output.masked_fill(~mask.any(-1, keepdim=True), torch.nan)
assert output[0, 0, 1].isnan().all(), "a masked row is no longer NaN"
