"""The gradient of a summed loss used to be the sum over all microbatches."""

import sys

import torch
import torch.distributed as dist
from torch.distributed.pipelining import PipelineStage, ScheduleGPipe

dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()
layer, batch = torch.nn.Linear(4, 4), torch.ones(8, 4)
example = batch[:2].clone().requires_grad_(rank > 0)
stage = PipelineStage(layer, rank, world, torch.device("cpu"), input_args=(example,))
scaling = {"scale_grads": False} if "--unscaled" in sys.argv else {}
schedule = ScheduleGPipe(stage, 4, loss_fn=lambda output, _: output.sum(), **scaling)
is_last = rank == world - 1
schedule.step(*([batch] if rank == 0 else []), target=batch if is_last else None)
done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()

gradient = layer.bias.grad[0].item()
assert not is_last or gradient == len(batch), f"the gradients were divided: {gradient}, not {len(batch)}"
