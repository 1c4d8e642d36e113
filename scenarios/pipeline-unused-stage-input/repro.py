"""Stages pass on two tensors, and the last stage uses only the first."""

import os

import torch
import torch.distributed as dist
from torch.distributed.pipelining import PipelineStage, ScheduleGPipe

device = os.environ.get("MATRIX_DEVICE", "cpu")
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(os.environ.get("MATRIX_BACKEND", "gloo"))
rank, world = dist.get_rank(), dist.get_world_size()


class Stage(torch.nn.Linear):
    def forward(self, x, side=None):
        out = super().forward(x)
        if rank == world - 1:
            return out
        return out, 2 * (out if side is None else side)


layer = Stage(4, 4, device=device)
stage = PipelineStage(layer, rank, world, torch.device(device))
schedule = ScheduleGPipe(stage, n_microbatches=world, loss_fn=torch.nn.functional.mse_loss)
if rank == 0:
    schedule.step(torch.ones(2 * world, 4, device=device))
elif rank == world - 1:
    schedule.step(target=torch.zeros(2 * world, 4, device=device))
else:
    schedule.step()
assert layer.weight.grad is not None, "stage received no gradient"

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
