"""Even and odd ranks use different experts of one FSDP2 group; neither may get the other's gradient."""

import os
import sys

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

device = os.environ.get("MATRIX_DEVICE", "cpu")
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(os.environ.get("MATRIX_BACKEND", "gloo"))
rank = dist.get_rank()
mesh = init_device_mesh(device, (dist.get_world_size(),))


class Experts(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.experts = torch.nn.ModuleList(torch.nn.Linear(2, 2 * mesh.size(), bias=False) for _ in range(2))

    def forward(self, x, choice):
        return self.experts[choice](x)


net = Experts().to(device)
fully_shard(net, mesh=mesh)
if "--reduce-unused" in sys.argv:
    net.set_reduce_scatter_unused_params(True)

# Expert i only ever sees feature i, so the other column of its gradient is zero.
mine = rank % 2
net(torch.eye(2, device=device)[mine : mine + 1], mine).sum().backward()
foreign = net.experts[mine].weight.grad.to_local()[:, 1 - mine]
assert not foreign.any(), f"an expert received another expert's gradient: {foreign.tolist()}"

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
