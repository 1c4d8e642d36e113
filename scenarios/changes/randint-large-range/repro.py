"""randint used to take one 32-bit number for each value, whatever the range up to 2**32."""

import sys

import torch


def draw(high):
    torch.manual_seed(0)
    if "--from-int32" in sys.argv:
        return torch.empty(8, dtype=torch.int32).random_().long() % high
    return torch.randint(high, (8,))


torch.manual_seed(0)
low_bits = torch.randint(2**27, (8,))
assert torch.equal(draw(2**28) % 2**27, low_bits), "randint drew other numbers"
