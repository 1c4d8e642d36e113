"""A graph that could be trained used to need a function of its own."""

import sys

import torch

model, example = torch.nn.Linear(2, 2), (torch.ones(1, 2),)
export = torch.export.export if "--export" in sys.argv else torch.export.export_for_training
assert torch.equal(export(model, example).module()(*example), model(*example))
