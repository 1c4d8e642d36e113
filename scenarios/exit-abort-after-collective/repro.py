"""A program whose last act is a collective should exit with status 0."""

import os

import torch
import torch.distributed as dist

device = os.environ.get("MATRIX_DEVICE", "cpu")
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(os.environ.get("MATRIX_BACKEND", "gloo"))

# The trigger is to end here, with the group still alive.
dist.all_reduce(torch.ones(4, device=device))
