"""Every rank saves a checkpoint through a process group holding only itself."""

import os
import tempfile

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp

device = os.environ.get("MATRIX_DEVICE", "cpu")
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(os.environ.get("MATRIX_BACKEND", "gloo"))
rank, world = dist.get_rank(), dist.get_world_size()

groups = [dist.new_group([r]) for r in range(world)]
with tempfile.TemporaryDirectory(dir=os.environ.get("MATRIX_TMPDIR")) as folder:
    dcp.save({"w": torch.ones(3, device=device)}, checkpoint_id=folder, process_group=groups[rank])

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
