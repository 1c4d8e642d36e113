"""Class-weighted mean loss of a batch whose shards carry different total weights."""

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

rows = 2 * mesh.size()
scores = -torch.arange(2.0 * rows, device=device).reshape(rows, 2)
labels = (torch.arange(rows, device=device) < 2).long()  # only the first shard has the heavy class
weight = torch.tensor([1.0, 9.0], device=device)
got = F.nll_loss(
    distribute_tensor(scores, mesh, [Shard(0)]),
    distribute_tensor(labels, mesh, [Replicate()]),
    distribute_tensor(weight, mesh, [Replicate()]),
).full_tensor()
want = F.nll_loss(scores, labels, weight)
assert torch.allclose(got, want), f"weighted mean loss is wrong: {got.item()} vs {want.item()}"

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
