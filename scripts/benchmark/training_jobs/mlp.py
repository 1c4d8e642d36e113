"""An MLP under DDP, with momentum and weight decay."""

import common
import torch
from torch.nn import functional as F
from torch.nn.parallel import DistributedDataParallel

common.start()
model = DistributedDataParallel(common.mlp())
optimizer = torch.optim.SGD(model.parameters(), 0.05, momentum=0.9, weight_decay=1e-3)
for step in range(20):
    inputs, wanted = common.points()
    loss = F.mse_loss(model(inputs), wanted)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    common.log(step, loss)
done = common.finish()
