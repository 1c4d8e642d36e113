"""A tensor-parallel model with a penalty on the rank of its features."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Linear(32, 32)
        self.norm = nn.LayerNorm(32)
        self.hidden = nn.Linear(32, 32)
        self.head = nn.Linear(32, 16)

    def forward(self, x):
        x = self.norm(self.hidden(F.gelu(self.stem(x))))
        return self.head(x), x


dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(0)
inputs, targets = torch.randn(16, 32), torch.randn(16, 16)
model = Net()
plan = {"stem": ColwiseParallel(), "hidden": RowwiseParallel()}
parallelize_module(model, init_device_mesh("cpu", (2,)), plan)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
for step in range(6):
    outputs, features = model(inputs)
    penalty = torch.linalg.svdvals(features).sum()
    loss = F.mse_loss(outputs, targets) + 0.01 * penalty
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    if rank == 0:
        print(f"step {step} loss {loss.item():.6f}", flush=True)

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
