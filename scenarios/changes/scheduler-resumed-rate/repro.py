"""These schedulers used to take a step as they were built."""

import functools
import math
import sys

import torch
from torch.optim import lr_scheduler

first_rates = {
    functools.partial(lr_scheduler.ExponentialLR, gamma=0.5): 0.05,
    functools.partial(lr_scheduler.MultiplicativeLR, lr_lambda=lambda epoch: 0.5): 0.05,
    functools.partial(lr_scheduler.PolynomialLR, total_iters=5): 0.05,
    functools.partial(lr_scheduler.LinearLR, start_factor=0.5): 0.1125,
}
for build, old in first_rates.items():
    optimizer = torch.optim.SGD([{"params": torch.zeros(1, requires_grad=True), "initial_lr": 0.1}], lr=0.1)
    if "--step-once" in sys.argv:
        build(optimizer, last_epoch=2).step()
    else:
        build(optimizer, last_epoch=3)
    rate = optimizer.param_groups[0]["lr"]
    assert math.isclose(rate, old), f"the scheduler took no step: {build.func.__name__} is at {rate}"
