"""Mean of values whose last shard is one element short."""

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

values = torch.arange(5.0 * mesh.size() - 1, device=device) ** 2
got = distribute_tensor(values, mesh, [Shard(0)]).mean().full_tensor()
assert torch.allclose(got, values.mean()), f"sharded mean is wrong: {got.item()} vs {values.mean().item()}"

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
