"""A model of how two sets of features interact."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.left = nn.Linear(32, 32)
        self.right = nn.Linear(32, 32)
        self.mix = nn.Bilinear(32, 32, 16)
        self.head = nn.Linear(16, 16)

    def forward(self, x):
        left, right = F.gelu(self.left(x)), torch.tanh(self.right(x))
        x = self.mix(left, right)
        return self.head(x)


dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(0)
inputs, targets = torch.randn(2, 64, 32)[rank], torch.randn(2, 64, 16)[rank]
model = nn.parallel.DistributedDataParallel(Net())
optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
for step in range(6):
    loss = F.mse_loss(model(inputs), targets)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    if rank == 0:
        print(f"step {step} loss {loss.item():.6f}", flush=True)

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
