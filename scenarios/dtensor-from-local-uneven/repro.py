"""Wrap uneven chunks of a table with from_local, then gather them."""

import os
import sys

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh

try:
    from torch.distributed.tensor import DTensor, Shard
except ImportError:  # private before 2.5
    from torch.distributed._tensor import DTensor, Shard

device = os.environ.get("MATRIX_DEVICE", "cpu")
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(os.environ.get("MATRIX_BACKEND", "gloo"))
rank, world = dist.get_rank(), dist.get_world_size()
mesh = init_device_mesh(device, (dist.get_world_size(),))

table = torch.arange(2.0 * (5 * world - 1), device=device).reshape(-1, 2)  # the last chunk is one row short
layout = {"shape": table.shape, "stride": table.stride()} if "--explicit-shape" in sys.argv else {}
got = DTensor.from_local(table.chunk(world)[rank], mesh, [Shard(0)], **layout).full_tensor()
assert torch.equal(got, table), f"gathered tensor differs, shape {tuple(got.shape)}"

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
