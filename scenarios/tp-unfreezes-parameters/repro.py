"""A frozen weight must stay frozen under column-wise tensor parallelism."""

import os

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, parallelize_module

device = os.environ.get("MATRIX_DEVICE", "cpu")
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(os.environ.get("MATRIX_BACKEND", "gloo"))
mesh = init_device_mesh(device, (dist.get_world_size(),))

layer = torch.nn.Linear(4, 2 * mesh.size(), device=device)
layer.weight.requires_grad_(False)
parallelize_module(layer, mesh, ColwiseParallel())
assert not layer.weight.requires_grad, "a frozen weight became trainable"

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
