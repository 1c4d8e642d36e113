"""Take the maximum and its index along the sharded dimension."""

import os

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh

try:
    from torch.distributed.tensor import Shard, distribute_tensor
except ImportError:  # private before 2.5
    from torch.distributed._tensor import Shard, distribute_tensor

device = os.environ.get("MATRIX_DEVICE", "cpu")
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(os.environ.get("MATRIX_BACKEND", "gloo"))
mesh = init_device_mesh(device, (dist.get_world_size(),))

scores = torch.arange(6.0 * mesh.size(), device=device).reshape(2, -1)
got = distribute_tensor(scores, mesh, [Shard(1)]).max(dim=1).indices.full_tensor()
want = scores.max(dim=1).indices
assert torch.equal(got, want), f"indices of the maximum are wrong: {got.tolist()} vs {want.tolist()}"

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
