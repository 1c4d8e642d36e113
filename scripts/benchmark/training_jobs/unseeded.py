"""A job that never sets a seed."""

import common
import torch
from torch.nn import functional as F
from torch.nn.parallel import DistributedDataParallel

common.start(seed=None)
model = DistributedDataParallel(common.mlp())
optimizer = torch.optim.AdamW(model.parameters(), 0.01)
for step in range(24):
    inputs, wanted = common.points()
    loss = F.mse_loss(model(inputs), wanted)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    common.log(step, loss)
done = common.finish()
