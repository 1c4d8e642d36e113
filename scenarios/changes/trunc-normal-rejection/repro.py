"""trunc_normal_ used to invert the normal distribution's CDF."""

import math
import sys

import torch


def by_inversion(weight):
    """The standard normal distribution, cut at -2 and 2."""
    edge = math.erf(2 / math.sqrt(2))
    return weight.uniform_(-edge, edge).erfinv_().mul_(math.sqrt(2)).clamp_(-2, 2)


torch.manual_seed(0)
initialise = by_inversion if "--by-inversion" in sys.argv else torch.nn.init.trunc_normal_
got = initialise(torch.empty(4))
old = torch.tensor([-0.0090, 0.6935, -1.2415, -1.0417])  # as torch 2.10 drew them
assert torch.allclose(got, old, atol=1e-4), f"trunc_normal_ drew other numbers: {got}"
