"""Checkpoint the activations of a bfloat16 FSDP2 module that is given a float32 input."""

import os
import sys

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.utils.checkpoint import checkpoint

device = os.environ.get("MATRIX_DEVICE", "cpu")
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(os.environ.get("MATRIX_BACKEND", "gloo"))
mesh = init_device_mesh(device, (dist.get_world_size(),))

net = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Tanh()).to(device)
fully_shard(net, mesh=mesh, mp_policy=MixedPrecisionPolicy(param_dtype=torch.bfloat16))
dtype = torch.bfloat16 if "--cast-first" in sys.argv else torch.float32
batch = torch.ones(2, 8, device=device, dtype=dtype, requires_grad=True)
checkpoint(net, batch, use_reentrant=False).sum().backward()
assert batch.grad is not None, "the input has no gradient"

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
