"""The second block is compiled with its rate as a variable, which both of its buckets use."""

import os
import sys

import torch
import torch._dynamo
import torch.distributed as dist
import torch.nn.functional as F
from torch.nn.parallel import DistributedDataParallel


class Block(torch.nn.Module):
    def __init__(self, rate):
        super().__init__()
        self.first, self.second, self.rate = torch.nn.Linear(512, 512), torch.nn.Linear(512, 512), rate

    def forward(self, x):
        x = F.dropout(self.first(x), self.rate / 2)
        return F.dropout(self.second(x), self.rate / 2)


class Blocks(torch.nn.ModuleList):
    def forward(self, x):
        for block in self:
            torch._dynamo.graph_break()
            x = block(x)
        return x


device = os.environ.get("MATRIX_DEVICE", "cpu")
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(os.environ.get("MATRIX_BACKEND", "gloo"))
torch._dynamo.config.optimize_ddp = "--whole-graph" not in sys.argv
model = DistributedDataParallel(Blocks([Block(0.2), Block(0.4)]).to(device), bucket_cap_mb=1)
torch.compile(model, backend="aot_eager")(torch.ones(2, 512, device=device)).sum().backward()
done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
