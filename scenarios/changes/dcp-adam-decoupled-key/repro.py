"""Resume AdamW from a checkpoint with the keys that torch 2.6 wrote."""

import os
import sys

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_optimizer_state_dict

dist.init_process_group("gloo")
model = torch.nn.Linear(4, 4)
old = get_optimizer_state_dict(model, torch.optim.AdamW(model.parameters(), lr=0.5))
old["param_groups"][0].pop("decoupled_weight_decay", None)
folder = [os.path.abspath("checkpoint")]
dist.broadcast_object_list(folder)
dcp.save({"optimizer": old}, checkpoint_id=folder[0])

state = {"optimizer": get_optimizer_state_dict(model, torch.optim.AdamW(model.parameters()))}
planner = dcp.DefaultLoadPlanner(allow_partial_load=True) if "--allow-partial-load" in sys.argv else None
dcp.load(state, checkpoint_id=folder[0], planner=planner)
group = state["optimizer"]["param_groups"][0]
assert group["lr"] == 0.5 and group.get("decoupled_weight_decay", True), f"it resumed with {group}"
done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
