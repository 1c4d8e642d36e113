"""A mixture of two experts, with a learnt router."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Linear(32, 32)
        self.gate = nn.Linear(32, 2)
        self.experts = nn.ModuleList(nn.Linear(32, 4) for _ in range(2))

    def forward(self, x):
        x = F.silu(self.stem(x))
        shares = F.gumbel_softmax(self.gate(x), tau=0.7)
        outputs = torch.stack([expert(x) for expert in self.experts], dim=1)
        return (shares[..., None] * outputs).sum(1)


dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(0)
inputs, targets = torch.randn(2, 8, 32)[rank], torch.randn(2, 8, 4)[rank]
model = nn.parallel.DistributedDataParallel(Net())
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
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
