"""Resume, make progress and save the same dict again; the second checkpoint must show the progress."""

import os
import tempfile

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp

device = os.environ.get("MATRIX_DEVICE", "cpu")
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(os.environ.get("MATRIX_BACKEND", "gloo"))
folder = os.path.join(os.environ.get("MATRIX_TMPDIR", tempfile.gettempdir()), "dcp-load-replaces-stateful")


class Progress:
    def __init__(self, step):
        self.step = step

    def state_dict(self):
        return {"step": torch.tensor(self.step, device=device)}

    def load_state_dict(self, state):
        self.step = int(state["step"])


dcp.save({"progress": Progress(10)}, checkpoint_id=f"{folder}-1")

progress = Progress(0)
state = {"progress": progress}
dcp.load(state, checkpoint_id=f"{folder}-1")
progress.step += 10
dcp.save(state, checkpoint_id=f"{folder}-2")

resumed = Progress(0)
dcp.load({"progress": resumed}, checkpoint_id=f"{folder}-2")
assert resumed.step == 20, f"the second checkpoint is stale: step {resumed.step}, not 20"

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
