"""Two stages and four microbatches. Only the last rank has a loss."""

import common
import torch
import torch.distributed as dist
from torch.distributed.pipelining import PipelineStage, ScheduleGPipe
from torch.nn import functional as F

common.start()
rank, whole = dist.get_rank(), common.mlp()
part = whole[2:] if rank else whole[:2]
example = torch.zeros(8, 32, requires_grad=True) if rank else torch.zeros(8, 16)
stage = PipelineStage(part, rank, 2, torch.device("cpu"), input_args=(example,), output_args=(part(example),))
schedule = ScheduleGPipe(stage, 4, loss_fn=F.mse_loss)
optimizer = torch.optim.SGD(part.parameters(), 0.05)
for step in range(12):
    inputs, losses = torch.randn(32, 16), []
    if rank == 0:
        schedule.step(inputs)
    else:
        schedule.step(target=common.curve(inputs), losses=losses)
        print(f"step {step} loss {torch.stack(losses).mean().item():.6f}", flush=True)
    optimizer.step()
    optimizer.zero_grad()
done = common.finish()
