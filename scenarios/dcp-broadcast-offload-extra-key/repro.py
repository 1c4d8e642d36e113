"""Load rank 0's state dict, which has one key too many, with strict=False and cpu_offload."""

import os

import torch
import torch.distributed as dist
from torch.distributed.checkpoint.state_dict import StateDictOptions, set_model_state_dict

device = os.environ.get("MATRIX_DEVICE", "cpu")
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(os.environ.get("MATRIX_BACKEND", "gloo"))

net = torch.nn.Linear(3, 3, bias=False, device=device)
weights = {"weight": torch.ones(3, 3), "retired": torch.ones(3)} if dist.get_rank() == 0 else {}
options = StateDictOptions(full_state_dict=True, broadcast_from_rank0=True, strict=False, cpu_offload=True)
set_model_state_dict(net, weights, options=options)
assert net.weight.eq(1).all(), "the weight was not loaded"

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
