"""Compile dist.reduce_scatter into one graph."""

import os

import torch
import torch.distributed as dist

device = os.environ.get("MATRIX_DEVICE", "cpu")
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(os.environ.get("MATRIX_BACKEND", "gloo"))
rank, world = dist.get_rank(), dist.get_world_size()


@torch.compile(backend="aot_eager", fullgraph=True)
def scatter(out, pieces):
    dist.reduce_scatter(out, pieces)
    return out


got = scatter(torch.zeros(2, device=device), [torch.full((2,), r + 1.0, device=device) for r in range(world)])
assert got.eq(world * (rank + 1)).all(), f"wrong reduction: {got.tolist()}"

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
