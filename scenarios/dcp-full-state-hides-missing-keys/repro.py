"""Load a full state dict that lacks the bias; the result must name the missing key."""

import os

import torch
import torch.distributed as dist
from torch.distributed.checkpoint.state_dict import StateDictOptions, set_model_state_dict

device = os.environ.get("MATRIX_DEVICE", "cpu")
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(os.environ.get("MATRIX_BACKEND", "gloo"))

net = torch.nn.Linear(3, 3, device=device)
options = StateDictOptions(full_state_dict=True, strict=False)
result = set_model_state_dict(net, {"weight": torch.ones(3, 3, device=device)}, options=options)
assert result.missing_keys == ["bias"], f"the missing key was not reported: {result}"

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
