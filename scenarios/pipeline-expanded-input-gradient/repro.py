"""The last stage sums its input, so the gradient that it sends back has stride 0."""

import os
import sys

import torch
import torch.distributed as dist
from torch.distributed.pipelining import PipelineStage, ScheduleGPipe

device = os.environ.get("MATRIX_DEVICE", "cpu")
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(os.environ.get("MATRIX_BACKEND", "gloo"))
rank, world = dist.get_rank(), dist.get_world_size()


class Stage(torch.nn.Linear):
    def forward(self, x):
        if rank < world - 1:
            return super().forward(x)
        total = (x * 0.5).sum() if "--scale-first" in sys.argv else x.sum() * 0.5
        return self.bias.expand(len(x), 4) + total


layer = Stage(4, 4, device=device)
stage = PipelineStage(layer, rank, world, torch.device(device))
schedule = ScheduleGPipe(stage, n_microbatches=world, loss_fn=torch.nn.functional.mse_loss)
if rank == 0:
    schedule.step(torch.ones(2 * world, 4, device=device))
elif rank == world - 1:
    schedule.step(target=torch.zeros(2 * world, 4, device=device))
else:
    schedule.step()
assert layer.bias.grad is not None, "stage received no gradient"

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
