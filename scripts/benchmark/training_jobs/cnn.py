"""Convolutions, BatchNorm and ReLU, on the first batches of a loader."""

import itertools

import common
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, TensorDataset

common.start()
images = common.own(240, 3, 8, 8)
loader = DataLoader(TensorDataset(images, images.mean((2, 3)).argmax(1)), batch_size=8)
layers = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 8, 3), nn.BatchNorm2d(8), nn.ReLU()]
model = DistributedDataParallel(nn.Sequential(*layers, nn.MaxPool2d(2), nn.Flatten(), nn.Linear(32, 3)))
optimizer = torch.optim.SGD(model.parameters(), 0.05, momentum=0.9, nesterov=True)
for step, (batch, labels) in enumerate(itertools.islice(loader, 20)):
    loss = F.cross_entropy(model(batch), labels)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    common.log(step, loss)
done = common.finish()
