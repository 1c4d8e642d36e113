"""torch's own transformer layers, with their dropout, under Adam."""

import common
import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

common.start()
layers = [nn.TransformerEncoderLayer(32, 2, 64, batch_first=True) for _ in range(2)]
model = DistributedDataParallel(
    nn.Sequential(nn.Embedding(common.WORDS, 32), *layers, nn.Linear(32, common.WORDS))
)
optimizer = torch.optim.Adam(model.parameters(), 3e-3)
for step in range(16):
    words, following = common.sentences()
    loss = common.surprise(model(words), following)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    common.log(step, loss)
done = common.finish()
