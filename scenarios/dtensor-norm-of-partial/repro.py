"""The norm of a sum of parts that partly cancel."""

import os

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Partial

device = os.environ.get("MATRIX_DEVICE", "cpu")
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(os.environ.get("MATRIX_BACKEND", "gloo"))
rank, world = dist.get_rank(), dist.get_world_size()
mesh = init_device_mesh(device, (dist.get_world_size(),))

parts = [torch.tensor([1.0, (-2.0) ** r], device=device) for r in range(world)]
got = torch.linalg.vector_norm(DTensor.from_local(parts[rank], mesh, [Partial()])).full_tensor()
want = torch.linalg.vector_norm(sum(parts))
assert torch.allclose(got, want), f"norm of a pending sum is wrong: {got.item()} vs {want.item()}"

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
