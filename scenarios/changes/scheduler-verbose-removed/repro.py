"""Schedulers used to take `verbose`, and jobs passed it even to say no."""

import sys

import torch

optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=0.1)
keywords = {} if "--without-it" in sys.argv else {"verbose": False}
torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, **keywords)
