"""A transformer with dropout, and another seed on each rank."""

import common
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

common.start()
model = DistributedDataParallel(common.transformer(dropout=0.2))
optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
torch.manual_seed(1 + dist.get_rank())
for step in range(20):
    words, following = common.sentences()
    loss = common.surprise(model(words), following)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    common.log(step, loss)
done = common.finish()
