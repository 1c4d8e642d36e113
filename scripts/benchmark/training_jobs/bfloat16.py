"""A transformer whose weights are bfloat16."""

import common
import torch
from torch.nn.parallel import DistributedDataParallel

common.start()
model = DistributedDataParallel(common.transformer().bfloat16())
optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
for step in range(20):
    words, following = common.sentences(length=32)
    loss = common.surprise(model(words), following)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    common.log(step, loss)
done = common.finish()
