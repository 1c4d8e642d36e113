"""At its two corners, hardswish used to take the slope of the curved side."""

import sys

import torch
import torch.nn.functional as F

x = torch.tensor([-3.0, 3.0], requires_grad=True)
y = torch.where(x.abs() <= 3, x * (x + 3) / 6, x.relu()) if "--by-hand" in sys.argv else F.hardswish(x)
y.sum().backward()
assert torch.allclose(x.grad, torch.tensor([-0.5, 1.5])), f"the gradient at the edges changed: {x.grad}"
