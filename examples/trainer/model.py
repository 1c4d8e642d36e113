"""Predicts the next byte of a text."""

import torch.distributed as dist
import torch.distributed._functional_collectives as funcol
from torch import nn


def make_model():
    return nn.Sequential(nn.Embedding(256, 16), nn.Linear(16, 256))


def gather_logits(share):
    """Each rank has the logits of its share of the vocabulary."""
    return funcol.all_gather_tensor(share, -1, dist.group.WORLD)
