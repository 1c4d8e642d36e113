"""Quantization-aware training used to begin with this private function."""

import sys

import torch
import torch._export

model, example = torch.nn.Linear(2, 2), (torch.ones(1, 2),)
if "--export" in sys.argv:
    graph = torch.export.export(model, example).module()
else:
    graph = torch._export.capture_pre_autograd_graph(model, example)
assert torch.equal(graph(*example), model(*example))
