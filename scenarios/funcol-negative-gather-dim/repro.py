"""Functional all-gather along the last axis, named as -1."""

import os
import sys

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as funcol

device = os.environ.get("MATRIX_DEVICE", "cpu")
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(os.environ.get("MATRIX_BACKEND", "gloo"))
rank, world = dist.get_rank(), dist.get_world_size()

pieces = [torch.arange(3.0, device=device).reshape(1, 3) + 10 * r for r in range(world)]
axis = 1 if "--positive" in sys.argv else -1
got = funcol.all_gather_tensor(pieces[rank], axis, dist.group.WORLD) + 0
assert torch.equal(got, torch.cat(pieces, dim=-1)), f"gather differs from cat: {got.tolist()}"

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
