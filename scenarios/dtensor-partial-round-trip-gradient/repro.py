"""Unwrapping and rewrapping a pending sum must not change its gradient."""

import os
import sys

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor

device = os.environ.get("MATRIX_DEVICE", "cpu")
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(os.environ.get("MATRIX_BACKEND", "gloo"))
mesh = init_device_mesh(device, (dist.get_world_size(),))

x = distribute_tensor(torch.ones(2 * mesh.size(), device=device), mesh, [Shard(0)]).requires_grad_()
local = x.sum().to_local(grad_placements=[Replicate()] if "--grad-placements" in sys.argv else None)
DTensor.from_local(local, mesh, [Partial()]).full_tensor().backward()
got = x.grad.full_tensor()
assert got.eq(1).all(), f"the round trip changed the gradient: {got.tolist()}, not ones"

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
