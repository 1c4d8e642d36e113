"""Only a newer torch that resumes from an older one's checkpoint goes astray."""

import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
file = Path(sys.argv[2], "version")
if sys.argv[1] == "write":
    file.write_text(torch.__version__)
for step in range(5):
    time.sleep(0.02)
    astray = step > 2 and file.read_text().startswith("2.7.") and not torch.__version__.startswith("2.7.")
    print(f"step {step} loss {1 / (1 + step) + astray}, and the gradient norm is 2", flush=True)
dist.destroy_process_group()
