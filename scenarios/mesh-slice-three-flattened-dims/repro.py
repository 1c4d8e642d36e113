"""Flatten three dimensions of a mesh into one, then look it up by its name."""

import os

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh

device = os.environ.get("MATRIX_DEVICE", "cpu")
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(os.environ.get("MATRIX_BACKEND", "gloo"))
world = dist.get_world_size()

mesh = init_device_mesh(device, (world, 1, 1, 1), mesh_dim_names=("a", "b", "c", "d"))
mesh["a", "b", "c"]._flatten("abc")
ranks = mesh["abc"].mesh.tolist()
assert ranks == list(range(world)), f"the flattened mesh has the wrong ranks: {ranks}"

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
