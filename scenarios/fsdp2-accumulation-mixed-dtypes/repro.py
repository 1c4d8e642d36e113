"""Accumulate in float32 over bfloat16 microbatches, with one layer joining only for the last."""

import os
import sys

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

device = os.environ.get("MATRIX_DEVICE", "cpu")
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(os.environ.get("MATRIX_BACKEND", "gloo"))
mesh = init_device_mesh(device, (dist.get_world_size(),))


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.always = torch.nn.Linear(8, 8)
        self.sometimes = torch.nn.Linear(8, 8)

    def forward(self, x, both):
        return self.always(x) + self.sometimes(x) if both else self.always(x)


net = Net().to(device)
policy = MixedPrecisionPolicy(param_dtype=torch.bfloat16, reduce_dtype=torch.float32)
fully_shard(net, mesh=mesh, mp_policy=policy)
for last in (False, True):
    net.set_requires_gradient_sync(last)
    net(torch.ones(2, 8, device=device), both=last or "--always-both" in sys.argv).sum().backward()
assert all(p.grad is not None for p in net.parameters()), "a parameter has no gradient"

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
