"""One training step under the 1F1B schedule, one stage per rank."""

import os

import torch
import torch.distributed as dist
from torch.distributed.pipelining import PipelineStage, Schedule1F1B

device = os.environ.get("MATRIX_DEVICE", "cpu")
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(os.environ.get("MATRIX_BACKEND", "gloo"))
rank, world = dist.get_rank(), dist.get_world_size()

torch.manual_seed(0)
layer = torch.nn.Linear(4, 4, device=device)
sample = torch.zeros(2, 4, device=device, requires_grad=rank > 0)
stage = PipelineStage(layer, rank, world, torch.device(device), input_args=(sample,))
schedule = Schedule1F1B(stage, n_microbatches=2 * world, loss_fn=torch.nn.functional.mse_loss)
if rank == 0:
    schedule.step(torch.ones(4 * world, 4, device=device))
elif rank == world - 1:
    schedule.step(target=torch.zeros(4 * world, 4, device=device))
else:
    schedule.step()
assert layer.weight.grad is not None, "stage received no gradient"

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
