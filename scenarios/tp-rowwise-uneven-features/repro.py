"""Row-parallel linear layer whose last rank holds one input feature fewer."""

import os
import sys

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor.parallel import RowwiseParallel, parallelize_module

device = os.environ.get("MATRIX_DEVICE", "cpu")
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(os.environ.get("MATRIX_BACKEND", "gloo"))
rank, world = dist.get_rank(), dist.get_world_size()
mesh = init_device_mesh(device, (dist.get_world_size(),))

features = 5 * world if "--even" in sys.argv else 5 * world - 1
torch.manual_seed(0)
layer = torch.nn.Linear(features, 4).to(device)
batch = torch.randn(2, features).to(device)
want = layer(batch)
parallelize_module(layer, mesh, RowwiseParallel())
got = layer(batch.chunk(world, dim=1)[rank])
assert torch.allclose(got, want, atol=1e-5), "row-parallel output differs"

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
