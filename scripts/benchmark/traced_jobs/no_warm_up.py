"""A sharded model whose warm-up is set to no steps."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.optim.lr_scheduler import LinearLR, SequentialLR, StepLR

WARM_UP = 0


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Linear(32, 32)
        self.norm = nn.LayerNorm(32)
        self.hidden = nn.Linear(32, 32)
        self.head = nn.Linear(32, 16)

    def forward(self, x):
        x = self.norm(F.gelu(self.stem(x)))
        x = x + torch.tanh(self.hidden(x))
        return self.head(x)


dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(0)
inputs, targets = torch.randn(2, 8, 32)[rank], torch.randn(2, 8, 16)[rank]
model = Net()
mesh = init_device_mesh("cpu", (2,))
fully_shard(model.hidden, mesh=mesh)
fully_shard(model, mesh=mesh)
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
parts = [LinearLR(optimizer, 0.1, total_iters=max(WARM_UP, 1)), StepLR(optimizer, 3, 0.5)]
schedule = SequentialLR(optimizer, parts, milestones=[WARM_UP])
for step in range(6):
    loss = F.mse_loss(model(inputs), targets)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    schedule.step()
    if rank == 0:
        print(f"step {step} loss {loss.item():.6f}", flush=True)

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
