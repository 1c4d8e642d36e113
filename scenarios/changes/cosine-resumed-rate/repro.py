"""A schedule of 60 steps that resumes after 20 used to start at three quarters of its rate."""

import math
import sys

import torch

optimizer = torch.optim.SGD([{"params": torch.zeros(1, requires_grad=True), "initial_lr": 0.1}], lr=0.1)
if "--fast-forward" in sys.argv:
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 60)
    for _ in range(20):
        schedule.step()
else:
    torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 60, last_epoch=19)
rate = optimizer.param_groups[0]["lr"]
assert math.isclose(rate, 0.075), f"the resumed rate is off the curve: {rate}"
