"""Build a mesh from a group and from the tensor of that group's ranks."""

import os

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh

device = os.environ.get("MATRIX_DEVICE", "cpu")
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(os.environ.get("MATRIX_BACKEND", "gloo"))
world = dist.get_world_size()

mesh = DeviceMesh.from_group(dist.group.WORLD, device, mesh=torch.arange(world))
assert mesh.mesh.tolist() == list(range(world)), f"unexpected mesh {mesh}"

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
