"""Resume Adam from a checkpoint taken while one layer had never had a gradient."""

import os
import sys
import tempfile

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_optimizer_state_dict

device = os.environ.get("MATRIX_DEVICE", "cpu")
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(os.environ.get("MATRIX_BACKEND", "gloo"))
folder = os.path.join(os.environ.get("MATRIX_TMPDIR", tempfile.gettempdir()), "dcp-resume-unused-parameter")


def build():
    torch.manual_seed(0)
    net = torch.nn.ModuleDict({"busy": torch.nn.Linear(3, 3), "idle": torch.nn.Linear(3, 3)}).to(device)
    return net, torch.optim.Adam(net.parameters())


net, opt = build()
net["busy"](torch.ones(2, 3, device=device)).sum().backward()
opt.step()
dcp.save({"opt": get_optimizer_state_dict(net, opt)}, checkpoint_id=folder)

planner = dcp.DefaultLoadPlanner(allow_partial_load=True) if "--partial" in sys.argv else None
dcp.load({"opt": get_optimizer_state_dict(*build())}, checkpoint_id=folder, planner=planner)

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
