"""Differentiate through a functional all-gather under torch.compile."""

import os
import sys

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as funcol

device = os.environ.get("MATRIX_DEVICE", "cpu")
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(os.environ.get("MATRIX_BACKEND", "gloo"))
world = dist.get_world_size()


def gather(x):
    return funcol.wait_tensor(funcol.all_gather_tensor_autograd(x, 0, dist.group.WORLD))


x = torch.ones(4, device=device, requires_grad=True)
step = gather if "--eager" in sys.argv else torch.compile(gather, backend="aot_eager")
step(x).backward(torch.ones(4 * world, device=device))
assert x.grad is not None and x.grad.eq(world).all(), f"the all-gather's gradient is wrong: {x.grad}"

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
