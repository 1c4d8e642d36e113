"""Linear layer with replicated weights on an input sharded along its sequence axis."""

import os

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch.distributed.device_mesh import init_device_mesh

try:
    from torch.distributed.tensor import Replicate, Shard, distribute_tensor
except ImportError:  # private before 2.5
    from torch.distributed._tensor import Replicate, Shard, distribute_tensor

device = os.environ.get("MATRIX_DEVICE", "cpu")
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(os.environ.get("MATRIX_BACKEND", "gloo"))
mesh = init_device_mesh(device, (dist.get_world_size(),))

torch.manual_seed(0)
tokens = torch.randn(3, 3 * mesh.size(), 5).to(device)
weight, bias = torch.randn(7, 5).to(device), torch.randn(7).to(device)
got = F.linear(
    distribute_tensor(tokens, mesh, [Shard(1)]),
    distribute_tensor(weight, mesh, [Replicate()]),
    distribute_tensor(bias, mesh, [Replicate()]),
).full_tensor()
assert torch.allclose(got, F.linear(tokens, weight, bias), atol=1e-5), "sharded linear output differs"

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
