"""Three epochs of a shuffling loader."""

import common
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

common.start()
everything = torch.randn(256, 16)
data = TensorDataset(everything, common.curve(everything))
sampler = DistributedSampler(data, shuffle=True)
model = DistributedDataParallel(common.mlp(nn.ReLU))
optimizer = torch.optim.Adam(model.parameters(), 0.01)
for epoch in range(3):
    sampler.set_epoch(epoch)
    for step, (inputs, wanted) in enumerate(DataLoader(data, batch_size=16, sampler=sampler), 8 * epoch):
        loss = F.mse_loss(model(inputs), wanted)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        common.log(step, loss)
done = common.finish()
