"""A DDP model under torch.compile, without graph breaks."""

import common
import torch
from torch.nn import functional as F
from torch.nn.parallel import DistributedDataParallel

common.start()
model = DistributedDataParallel(torch.compile(common.mlp(), backend="aot_eager", fullgraph=True))
optimizer = torch.optim.AdamW(model.parameters(), 0.01)
for step in range(16):
    inputs, wanted = common.points()
    loss = F.mse_loss(model(inputs), wanted)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    common.log(step, loss)
done = common.finish()
