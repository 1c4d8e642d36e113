"""Every rank sees the same batch, so FSDP2's gradient must equal the local one."""

import copy
import os

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh

try:
    from torch.distributed.fsdp import fully_shard
except ImportError:  # before 2.6
    from torch.distributed._composable.fsdp import fully_shard

device = os.environ.get("MATRIX_DEVICE", "cpu")
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(os.environ.get("MATRIX_BACKEND", "gloo"))
mesh = init_device_mesh(device, (dist.get_world_size(),))

torch.manual_seed(0)
plain = torch.nn.Linear(8, 8, bias=False, device=device)
sharded = copy.deepcopy(plain)
fully_shard(sharded, mesh=mesh)
for net in (plain, sharded):
    net(torch.ones(2, 8, device=device)).sum().backward()

ratio = (sharded.weight.grad.full_tensor() / plain.weight.grad).mean().item()
assert abs(ratio - 1) < 1e-5, f"FSDP2 gradient is not the average: {ratio}x the reference"

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
