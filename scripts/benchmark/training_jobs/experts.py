"""A mixture of experts with top-2 routing, in which some experts sit out a step."""

import common
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.parallel import DistributedDataParallel


class Mixture(nn.Module):
    def __init__(self):
        super().__init__()
        self.router = nn.Linear(16, 8)
        self.experts = nn.ModuleList(common.mlp() for _ in range(8))

    def forward(self, inputs):
        shares, chosen = self.router(inputs).softmax(1).topk(2)
        outputs = torch.zeros(len(inputs), 2)
        for number in chosen.unique().tolist():
            rows, places = torch.where(chosen == number)
            outputs = outputs.index_add(
                0, rows, shares[rows, places, None] * self.experts[number](inputs[rows])
            )
        return outputs


common.start()
model = DistributedDataParallel(Mixture(), find_unused_parameters=True)
optimizer = torch.optim.AdamW(model.parameters(), 0.01)
for step in range(20):
    inputs, wanted = common.points(6)
    loss = F.mse_loss(model(inputs), wanted)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    common.log(step, loss)
done = common.finish()
