"""Hook each microbatch's input to a stage; every step must fire the same number of hooks."""

import os

import torch
import torch.distributed as dist
from torch.distributed.pipelining import PipelineStage, ScheduleGPipe

device = os.environ.get("MATRIX_DEVICE", "cpu")
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(os.environ.get("MATRIX_BACKEND", "gloo"))
rank, world = dist.get_rank(), dist.get_world_size()
fired = []


class Watched(torch.nn.Linear):
    def forward(self, x):
        if x.requires_grad:
            x.register_hook(lambda grad: fired.append(1))
        return super().forward(x)


layer = Watched(4, 4, device=device)
stage = PipelineStage(layer, rank, world, torch.device(device))
schedule = ScheduleGPipe(stage, n_microbatches=world, loss_fn=torch.nn.functional.mse_loss)
counts = []
for _ in range(3):
    fired.clear()
    if rank == 0:
        schedule.step(torch.ones(2 * world, 4, device=device))
    elif rank == world - 1:
        schedule.step(target=torch.zeros(2 * world, 4, device=device))
    else:
        schedule.step()
    counts.append(len(fired))
dist.barrier()
# The first step is left out: it may run extra passes to infer shapes.
assert counts[1] == counts[2], f"hooks from earlier steps fired again: {counts}"

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
