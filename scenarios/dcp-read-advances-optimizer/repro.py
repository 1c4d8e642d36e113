"""Reading a fresh optimizer's state must not change its first update."""

import os

import torch
import torch.distributed as dist
from torch.distributed.checkpoint.state_dict import get_optimizer_state_dict

device = os.environ.get("MATRIX_DEVICE", "cpu")
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(os.environ.get("MATRIX_BACKEND", "gloo"))

weights = []
for peek in (False, True):
    torch.manual_seed(0)
    net = torch.nn.Linear(3, 3, device=device)
    opt = torch.optim.Adam(net.parameters(), lr=0.5)
    if peek:
        get_optimizer_state_dict(net, opt)
    net(torch.ones(2, 3, device=device)).sum().backward()
    opt.step()
    weights.append(net.weight.detach())
assert torch.allclose(*weights), "reading the optimizer state changed the first update"

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
