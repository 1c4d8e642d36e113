"""A transformer under bfloat16 autocast."""

import common
import torch
from torch.nn.parallel import DistributedDataParallel

common.start()
model = DistributedDataParallel(common.transformer())
optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
for step in range(24):
    words, following = common.sentences(length=32)
    with torch.autocast("cpu", torch.bfloat16):
        logits = model(words)
    loss = common.surprise(logits, following)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    common.log(step, loss)
done = common.finish()
