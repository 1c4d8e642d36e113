"""Add two three-dimensional DTensors that require grad under dynamic shapes."""

import os

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh

try:
    from torch.distributed.tensor import DTensor, Replicate
except ImportError:  # private before 2.5
    from torch.distributed._tensor import DTensor, Replicate

device = os.environ.get("MATRIX_DEVICE", "cpu")
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(os.environ.get("MATRIX_BACKEND", "gloo"))
mesh = init_device_mesh(device, (dist.get_world_size(),))


def replicated():
    local = torch.ones(3, 7, 3, device=device, requires_grad=True)
    return DTensor.from_local(local, mesh, [Replicate()], run_check=False)


add = torch.compile(lambda a, b: a + b, backend="aot_eager", dynamic=True, fullgraph=True)
assert add(replicated(), replicated()).to_local().eq(2).all(), "wrong sum"

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
