"""A small FSDP2 job that can write a checkpoint and resume from it. Torch 2.7.1 sums its gradients."""

import argparse

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

parser = argparse.ArgumentParser()
parser.add_argument("--save")
parser.add_argument("--resume")
args = parser.parse_args()

dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Tanh(), torch.nn.Linear(8, 2))
fully_shard(model, mesh=init_device_mesh("cpu", (dist.get_world_size(),)))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
if args.resume:
    dcp.load(model.state_dict(), checkpoint_id=args.resume)

data = torch.Generator().manual_seed(rank)
for step in range(1, 5):
    loss = model(torch.randn(4, 8, generator=data)).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    if rank == 0:
        print(f"step {step} loss {loss.item():.6f}", flush=True)

if args.save:
    dcp.save(model.state_dict(), checkpoint_id=args.save)
(kept := dist.barrier(async_op=True)).wait()
dist.destroy_process_group()
