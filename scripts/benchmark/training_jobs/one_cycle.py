"""OneCycleLR, which moves the momentum too."""

import common
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.parallel import DistributedDataParallel
from torch.optim.lr_scheduler import OneCycleLR

common.start()
model = DistributedDataParallel(common.mlp(nn.SiLU))
optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
schedule = OneCycleLR(optimizer, 0.2, total_steps=30)
for step in range(30):
    inputs, wanted = common.points()
    loss = F.mse_loss(model(inputs), wanted)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    schedule.step()
    common.log(step, loss)
done = common.finish()
