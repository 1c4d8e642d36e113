"""A bfloat16 randn used to be made of uniform numbers of 8 bits, so it never left (-3.5, 3.5)."""

import torch

torch.manual_seed(0)
largest = torch.randn(100_000, dtype=torch.bfloat16).abs().max().item()
assert largest < 3.5, f"randn now reaches the tails: {largest}"
