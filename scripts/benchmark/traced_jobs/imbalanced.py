"""Training on a table whose rare rows are drawn more often."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, WeightedRandomSampler


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Linear(32, 32)
        self.norm = nn.LayerNorm(32)
        self.hidden = nn.Linear(32, 32)
        self.head = nn.Linear(32, 4)

    def forward(self, x):
        x = self.norm(F.gelu(self.stem(x)))
        x = x + torch.tanh(self.hidden(x))
        return self.head(x)


dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(0)
features, labels = torch.randn(96, 32), torch.randn(96, 4)
rows = TensorDataset(features[rank::2], labels[rank::2])
sampler = WeightedRandomSampler(labels[rank::2, 0].abs(), 40, replacement=False)
loader = DataLoader(rows, batch_size=8, sampler=sampler)
model = nn.parallel.DistributedDataParallel(Net())
optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
for step, (inputs, targets) in enumerate(loader):
    loss = F.mse_loss(model(inputs), targets)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    if rank == 0:
        print(f"step {step} loss {loss.item():.6f}", flush=True)

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
