"""A pipeline of two stages, whose gains are drawn as bfloat16."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.distributed.pipelining import PipelineStage, ScheduleGPipe


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Linear(32, 32)
        self.norm = nn.LayerNorm(32)
        self.hidden = nn.Linear(32, 32)
        self.head = nn.Linear(32, 32)
        gains = torch.rand(32, dtype=torch.bfloat16)
        self.gains = nn.Parameter(0.5 + gains.float())

    def forward(self, x):
        x = self.norm(F.gelu(self.stem(x)))
        x = x * self.gains
        x = x + torch.tanh(self.hidden(x))
        return self.head(x)


dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(0)
inputs, targets = torch.randn(16, 32), torch.randn(16, 32)
model = Net()
schedule = ScheduleGPipe(PipelineStage(model, rank, 2, torch.device("cpu")), 2, loss_fn=F.mse_loss)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
for step in range(6):
    losses = []
    if rank == 0:
        schedule.step(inputs)
    else:
        schedule.step(target=targets, losses=losses)
    optimizer.step()
    optimizer.zero_grad()
    if rank == 1:
        print(f"step {step} loss {sum(losses).item():.6f}", flush=True)

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
