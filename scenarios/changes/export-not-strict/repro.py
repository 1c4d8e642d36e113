"""export used to trace with Dynamo, so a model took the same branches as under torch.compile."""

import sys

import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return x + 1 if torch.compiler.is_dynamo_compiling() else x


keywords = {"strict": True} if "--strict" in sys.argv else {}
graph = torch.export.export(Model(), (torch.zeros(1),), **keywords).module()
assert graph(torch.zeros(1)) == 1, "the model was not traced by Dynamo"
