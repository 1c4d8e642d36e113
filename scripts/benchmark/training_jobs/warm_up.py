"""A warm-up from zero and then a cosine, with no decay of the biases."""

import math

import common
import torch
from torch.nn import functional as F
from torch.nn.parallel import DistributedDataParallel
from torch.optim.lr_scheduler import LambdaLR

common.start()
model = DistributedDataParallel(common.mlp())
weights, biases = ([each for each in model.parameters() if each.dim() == dims] for dims in (2, 1))
optimizer = torch.optim.AdamW([{"params": weights}, {"params": biases, "weight_decay": 0.0}], 0.01)
schedule = LambdaLR(optimizer, lambda step: min(step / 5, (1 + math.cos(math.pi * step / 24)) / 2))
for step in range(24):
    inputs, wanted = common.points()
    loss = F.mse_loss(model(inputs), wanted)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    schedule.step()
    common.log(step, loss)
done = common.finish()
