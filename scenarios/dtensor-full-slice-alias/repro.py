"""Slice a DTensor up to the full size of its last dimension."""

import os

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh

try:
    from torch.distributed.tensor import Shard, distribute_tensor
except ImportError:  # private before 2.5
    from torch.distributed._tensor import Shard, distribute_tensor

device = os.environ.get("MATRIX_DEVICE", "cpu")
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(os.environ.get("MATRIX_BACKEND", "gloo"))
mesh = init_device_mesh(device, (dist.get_world_size(),))

width = 2 * mesh.size()
table = torch.arange(3.0 * width, device=device).reshape(3, width)
got = distribute_tensor(table, mesh, [Shard(1)])[:, :width].full_tensor()
assert torch.equal(got, table), "the slice differs"

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
