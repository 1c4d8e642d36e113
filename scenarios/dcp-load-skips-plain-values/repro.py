"""Save an epoch number beside a tensor and load both back."""

import os
import tempfile

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp

device = os.environ.get("MATRIX_DEVICE", "cpu")
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(os.environ.get("MATRIX_BACKEND", "gloo"))
folder = os.path.join(os.environ.get("MATRIX_TMPDIR", tempfile.gettempdir()), "dcp-load-skips-plain-values")

dcp.save({"w": torch.ones(3, device=device), "epoch": 7}, storage_writer=dcp.FileSystemWriter(folder))
state = {"w": torch.zeros(3, device=device), "epoch": 0}
dcp.load(state, storage_reader=dcp.FileSystemReader(folder))
assert state["w"].eq(1).all(), "the tensor was not loaded"
assert state["epoch"] == 7, f"a plain value was not restored: epoch is {state['epoch']}"

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
