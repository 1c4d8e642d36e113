"""A frozen base with low-rank adapters, half of which start at zero."""

import common
import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel


class Adapted(nn.Module):
    def __init__(self, base):
        super().__init__()
        self.base = base.requires_grad_(False)
        self.down = nn.Linear(base.in_features, 4, bias=False)
        self.up = nn.Linear(4, base.out_features, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, hidden):
        return self.base(hidden) + self.up(self.down(hidden))


common.start()
model = common.transformer().requires_grad_(False)
for block in model[1:3]:
    block.qkv, block.out = Adapted(block.qkv), Adapted(block.out)
model = DistributedDataParallel(model)
optimizer = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], 0.01)
for step in range(16):
    words, following = common.sentences()
    loss = common.surprise(model(words), following)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    common.log(step, loss)
done = common.finish()
