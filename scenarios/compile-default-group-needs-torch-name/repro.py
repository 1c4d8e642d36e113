"""Compile an all-reduce that lives in a module which imports only torch.distributed."""

import os
import sys
import types

import torch
import torch.distributed as dist

device = os.environ.get("MATRIX_DEVICE", "cpu")
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(os.environ.get("MATRIX_BACKEND", "gloo"))


def total(x):
    dist.all_reduce(x)
    return x


# The same function as if from a file whose only import is `import torch.distributed as dist`.
names = {"__name__": "library", "__builtins__": __builtins__, "dist": dist}
if "--import-torch" in sys.argv:
    names["torch"] = torch
compiled = torch.compile(types.FunctionType(total.__code__, names), backend="aot_eager", fullgraph=True)
assert compiled(torch.ones(2, device=device)).eq(dist.get_world_size()).all(), "wrong sum"

done = dist.barrier(async_op=True)  # kept alive: gloo can deadlock at teardown if its own thread frees it
done.wait()
dist.destroy_process_group()
