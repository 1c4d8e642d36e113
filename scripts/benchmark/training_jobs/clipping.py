"""A transformer under AdamW whose gradients are clipped at every step, which hides their size."""

import common
import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

common.start()
model = DistributedDataParallel(common.transformer())
optimizer = torch.optim.AdamW(model.parameters(), 3e-3, weight_decay=0.1)
for step in range(20):
    words, following = common.sentences()
    loss = common.surprise(model(words), following)
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 0.25)
    optimizer.step()
    optimizer.zero_grad()
    common.log(step, loss)
done = common.finish()
