"""Add a residual in place to the view that a sharded block returns, then run backward."""

import os
import sys

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

device = os.environ.get("MATRIX_DEVICE", "cpu")
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(os.environ.get("MATRIX_BACKEND", "gloo"))
mesh = init_device_mesh(device, (dist.get_world_size(),))


class Block(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x).view(-1)


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = torch.nn.Linear(8, 8)
        self.block = Block(8, 8)

    def forward(self, x):
        hidden = self.stem(x)
        out = self.block(hidden)
        if "--out-of-place" in sys.argv:
            return out + hidden.view(-1)
        out += hidden.view(-1)
        return out


net = Net().to(device)
fully_shard(net.block, mesh=mesh)
fully_shard(net, mesh=mesh)
net(torch.ones(2, 8, device=device)).sum().backward()
assert all(p.grad is not None for p in net.parameters()), "a parameter has no gradient"

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
