"""Activation checkpointing of blocks that have dropout."""

import common
import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint


class Recomputed(nn.Sequential):
    def forward(self, hidden):
        for layer in self:
            is_block = isinstance(layer, common.Block)
            hidden = checkpoint(layer, hidden, use_reentrant=False) if is_block else layer(hidden)
        return hidden


common.start()
model = DistributedDataParallel(Recomputed(*common.transformer(dropout=0.1)))
optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
for step in range(12):
    words, following = common.sentences()
    loss = common.surprise(model(words), following)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    common.log(step, loss)
done = common.finish()
