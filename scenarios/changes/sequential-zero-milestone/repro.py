"""A warm-up of no steps used to leave its start factor in the rate."""

import math
import sys

import torch
from torch.optim import lr_scheduler

optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=0.1)
if "--lower-rate" in sys.argv:
    optimizer.param_groups[0]["lr"] *= 0.5
parts = [lr_scheduler.LinearLR(optimizer, start_factor=0.5), lr_scheduler.StepLR(optimizer, 10)]
schedule = lr_scheduler.SequentialLR(optimizer, parts, milestones=[0])
for _ in range(3):
    rate = optimizer.param_groups[0]["lr"]
    assert math.isclose(rate, 0.05), f"the skipped warm-up no longer scales the rate: {rate}"
    optimizer.step()
    schedule.step()
