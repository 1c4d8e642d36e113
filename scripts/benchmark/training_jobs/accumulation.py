"""Gradients of three batches, of which only the last is synchronised."""

import contextlib

import common
import torch
from torch.nn import functional as F
from torch.nn.parallel import DistributedDataParallel

common.start()
model = DistributedDataParallel(common.mlp())
optimizer = torch.optim.AdamW(model.parameters(), 0.01)
for step in range(12):
    for part in range(3):
        inputs, wanted = common.points(8)
        with model.no_sync() if part < 2 else contextlib.nullcontext():
            loss = F.mse_loss(model(inputs), wanted) / 3
            loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    common.log(step, loss)
done = common.finish()
