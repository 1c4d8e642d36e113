"""LBFGS, whose closure runs several times in a step."""

import common
import torch
import torch.distributed as dist
from torch import nn
from torch.nn import functional as F
from torch.nn.parallel import DistributedDataParallel


def closure():
    optimizer.zero_grad()
    loss = F.mse_loss(model(inputs), wanted)
    loss.backward()
    total = loss.detach().clone()
    dist.all_reduce(total)  # so that the ranks stop together
    return total / dist.get_world_size()


common.start()
model = DistributedDataParallel(common.mlp(nn.Tanh))
optimizer = torch.optim.LBFGS(model.parameters(), 0.2, max_iter=3, history_size=5)
inputs, wanted = common.points(128)
for step in range(12):
    common.log(step, optimizer.step(closure))
done = common.finish()
