"""Create a device mesh inside a compiled function, where graph breaks are allowed."""

import os

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh

device = os.environ.get("MATRIX_DEVICE", "cpu")
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(os.environ.get("MATRIX_BACKEND", "gloo"))
world = dist.get_world_size()


@torch.compile(backend="aot_eager")
def scale(x):
    mesh = init_device_mesh(device, (world,))
    return x * mesh.size()


assert scale(torch.ones(2, device=device)).eq(world).all(), "wrong product"

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
