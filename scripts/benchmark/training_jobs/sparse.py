"""Sparse gradients of an embedding under SparseAdam, and a dense head under SGD."""

import common
import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

common.start()
table, head = nn.Embedding(common.WORDS, 16, sparse=True), nn.Linear(16, common.WORDS)
model = DistributedDataParallel(nn.Sequential(table, head))
optimizers = [torch.optim.SparseAdam(list(table.parameters()), 0.02), torch.optim.SGD(head.parameters(), 0.2)]
for step in range(16):
    words, following = common.sentences()
    loss = common.surprise(model(words), following)
    loss.backward()
    for optimizer in optimizers:
        optimizer.step()
        optimizer.zero_grad()
    common.log(step, loss)
done = common.finish()
