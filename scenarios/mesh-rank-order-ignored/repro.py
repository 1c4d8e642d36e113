"""Shard a tensor over a mesh that lists the ranks backwards, then gather it."""

import os

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh

try:
    from torch.distributed.tensor import Replicate, Shard, distribute_tensor
except ImportError:  # private before 2.5
    from torch.distributed._tensor import Replicate, Shard, distribute_tensor

device = os.environ.get("MATRIX_DEVICE", "cpu")
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(os.environ.get("MATRIX_BACKEND", "gloo"))
world = dist.get_world_size()
mesh = DeviceMesh(device, list(reversed(range(world))))

values = torch.arange(2.0 * world, device=device)
sharded = distribute_tensor(values, mesh, [Replicate()]).redistribute(mesh, [Shard(0)])
got = sharded.full_tensor()
assert torch.equal(got, values), f"shards were gathered out of mesh order: {got.tolist()}"

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
