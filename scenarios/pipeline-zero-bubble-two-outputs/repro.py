"""Train an op with two outputs under a split backward and compare with plain autograd."""

import os

import torch
import torch.distributed as dist
from torch.distributed.pipelining import PipelineStage, ScheduleInterleavedZeroBubble

device = os.environ.get("MATRIX_DEVICE", "cpu")
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(os.environ.get("MATRIX_BACKEND", "gloo"))
rank, world = dist.get_rank(), dist.get_world_size()


class ScaleAndShift(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight):
        ctx.save_for_backward(x, weight)
        return x * weight, x + weight

    @staticmethod
    def backward(ctx, scaled, shifted):
        x, weight = ctx.saved_tensors
        return scaled * weight + shifted, (scaled * x + shifted).sum(0)


class Layer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.full((4,), 0.5, device=device))
        self.kept = []

    def forward(self, x):
        scaled, shifted = ScaleAndShift.apply(x, self.weight)
        self.kept.append(scaled)  # the weight pass needs the custom function's node to be alive still
        return scaled + 0.5 * shifted


def loss_fn(out, target):
    return (out - target).sum()


batch, target = torch.full((2 * world, 4), 3.0, device=device), torch.zeros(2 * world, 4, device=device)
plain = torch.nn.Sequential(*(Layer() for _ in range(2 * world)))
loss_fn(plain(batch), target).backward()

layers = {index: Layer() for index in (rank, rank + world)}
stages = [PipelineStage(layer, index, 2 * world, torch.device(device)) for index, layer in layers.items()]
schedule = ScheduleInterleavedZeroBubble(stages, 2 * world, loss_fn=loss_fn, scale_grads=False)
schedule.step(*([batch] if rank == 0 else []), target=target if rank == world - 1 else None)
dist.barrier()
for index, layer in layers.items():
    got, want = layer.weight.grad, plain[index].weight.grad
    assert torch.allclose(got, want), f"split backward gave a wrong weight gradient: {got[0]} vs {want[0]}"

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
