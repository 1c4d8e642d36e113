"""Take the same slice of two different meshes; each must remember the mesh that it came from."""

import os

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import _mesh_resources, init_device_mesh

device = os.environ.get("MATRIX_DEVICE", "cpu")
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(os.environ.get("MATRIX_BACKEND", "gloo"))
world = dist.get_world_size()

first = init_device_mesh(device, (1, world), mesh_dim_names=("dp", "tp"))
second = init_device_mesh(device, (1, world), mesh_dim_names=("cp", "tp"))
slices = [first["tp"], second["tp"]]
roots = [_mesh_resources.get_root_mesh(piece).mesh_dim_names for piece in slices]
assert roots == [("dp", "tp"), ("cp", "tp")], f"a submesh names another mesh as its root: {roots}"

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
