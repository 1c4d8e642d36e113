"""Scale a pending reduction by different Python numbers in turn."""

import os
import sys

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

got = []
for factor in (2, 3, 5):
    total = distribute_tensor(torch.ones(12, device=device), mesh, [Shard(0)]).sum()
    if "--tensor" in sys.argv:
        factor = torch.tensor(float(factor), device=device)
    got.append((factor * total).full_tensor().item())
assert got == [24, 36, 60], f"an earlier scalar was reused: {got}"

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
