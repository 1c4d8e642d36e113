"""Slice a mesh by a flattened name whose parts all have size one."""

import os

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh

device = os.environ.get("MATRIX_DEVICE", "cpu")
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(os.environ.get("MATRIX_BACKEND", "gloo"))
world = dist.get_world_size()

mesh = init_device_mesh(device, (world, 1, 1, 1), mesh_dim_names=("outer", "left", "right", "inner"))
mesh["left", "right"]._flatten("middle")
sub = mesh["outer", "middle", "inner"]
assert tuple(sub.shape) == (world, 1, 1), f"unexpected submesh shape {sub.shape}"

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
