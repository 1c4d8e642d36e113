"""Change a tensor after async_save has returned; the checkpoint must hold the earlier value."""

import os
import sys
import tempfile
import threading

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict_saver import async_save

device = os.environ.get("MATRIX_DEVICE", "cpu")
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(os.environ.get("MATRIX_BACKEND", "gloo"))
folder = os.path.join(
    os.environ.get("MATRIX_TMPDIR", tempfile.gettempdir()), "dcp-async-save-sees-later-update"
)
updated = threading.Event()


class SlowDisk(dcp.FileSystemWriter):
    def write_data(self, plan, planner):
        updated.wait()  # makes the order of the update and the write certain
        return super().write_data(plan, planner)


weight = torch.ones(4, device=device)
saving = async_save(
    {"w": weight}, storage_writer=SlowDisk(folder), process_group=dist.new_group(backend="gloo")
)
if "--wait-first" in sys.argv:
    updated.set()
    saving.result()
weight += 1
updated.set()
saving.result()

loaded = {"w": torch.zeros(4, device=device)}
dcp.load(loaded, checkpoint_id=folder)
assert loaded["w"].eq(1).all(), f"the checkpoint holds a later update: {loaded['w'].tolist()}"

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
