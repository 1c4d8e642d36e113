"""An MLP in double precision, under Adagrad."""

import common
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.parallel import DistributedDataParallel

common.start()
model = DistributedDataParallel(common.mlp(nn.Tanh).double())
optimizer = torch.optim.Adagrad(model.parameters(), 0.05)
for step in range(20):
    inputs, wanted = common.points()
    loss = F.mse_loss(model(inputs.double()), wanted.double())
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    common.log(step, loss)
done = common.finish()
