"""A Python number added to a pending sum must be counted once."""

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

total = distribute_tensor(torch.ones(12, device=device), mesh, [Shard(0)]).sum()
hundred = torch.tensor(100.0, device=device) if "--tensor" in sys.argv else 100
got = (total + hundred).full_tensor().item()
assert abs(got - 112) < 1e-3, f"scalar was added once per rank: {got} vs 112"

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
