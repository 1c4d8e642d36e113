"""An LSTM under RMSprop."""

import common
import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.head = nn.Embedding(common.WORDS, 16), nn.Linear(32, common.WORDS)
        self.lstm = nn.LSTM(16, 32, num_layers=2, batch_first=True)

    def forward(self, words):
        return self.head(self.lstm(self.words(words))[0])


common.start()
model = DistributedDataParallel(Reader())
optimizer = torch.optim.RMSprop(model.parameters(), 3e-3)
for step in range(20):
    words, following = common.sentences()
    loss = common.surprise(model(words), following)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    common.log(step, loss)
done = common.finish()
