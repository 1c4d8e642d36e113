"""Under a dispatch mode, as a counter of operations is, a compiled function used to run eagerly."""

import sys

import torch
from torch.utils._python_dispatch import TorchDispatchMode


class Watching(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return func(*args, **(kwargs or {}))


doubled = torch.compile(lambda x: x * 2, backend="eager", fullgraph="--allow-breaks" not in sys.argv)
with Watching():
    assert doubled(torch.ones(1)) == 2
