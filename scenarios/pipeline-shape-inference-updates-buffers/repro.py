"""After one step, BatchNorm must have counted exactly one batch per microbatch."""

import os

import torch
import torch.distributed as dist
from torch.distributed.pipelining import PipelineStage, ScheduleGPipe

device = os.environ.get("MATRIX_DEVICE", "cpu")
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(os.environ.get("MATRIX_BACKEND", "gloo"))
rank, world = dist.get_rank(), dist.get_world_size()

layer = torch.nn.BatchNorm1d(4, device=device)
stage = PipelineStage(layer, rank, world, torch.device(device))
schedule = ScheduleGPipe(stage, n_microbatches=world, loss_fn=torch.nn.functional.mse_loss)
if rank == 0:
    schedule.step(torch.arange(8.0 * world, device=device).reshape(-1, 4))
elif rank == world - 1:
    schedule.step(target=torch.zeros(2 * world, 4, device=device))
else:
    schedule.step()
dist.barrier()
seen = layer.num_batches_tracked.item()
assert seen == world, f"shape inference changed the module's buffers: {seen} batches counted, not {world}"

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
