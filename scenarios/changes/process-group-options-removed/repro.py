"""Frameworks used to describe a group of their own with ProcessGroup.Options."""

import datetime
import sys

import torch.distributed as dist

dist.init_process_group("gloo")
timeout = datetime.timedelta(minutes=5)
if "--new-group" in sys.argv:
    dist.new_group(timeout=timeout)
else:
    dist.ProcessGroup.Options(backend="gloo", timeout=timeout)
done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
