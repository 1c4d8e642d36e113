"""Weights from trunc_normal_, and data that is drawn afterwards from the same generator."""

import common
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.parallel import DistributedDataParallel

common.start()
model = common.mlp()
for layer in model[::2]:
    nn.init.trunc_normal_(layer.weight, std=0.2)
model = DistributedDataParallel(model)
optimizer = torch.optim.SGD(model.parameters(), 0.05)
for step in range(20):
    inputs, wanted = common.points()
    loss = F.mse_loss(model(inputs), wanted)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    common.log(step, loss)
done = common.finish()
