"""MKL's generator used to draw these from one seed, so their size did not affect later random numbers."""

import torch
import torch.nn.functional as F


def next_number_after(size):
    torch.manual_seed(0)
    F.dropout(torch.ones(size))
    return torch.rand(1)


assert next_number_after(10) == next_number_after(1000), "the mask is not drawn by MKL"
