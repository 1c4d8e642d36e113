"""What the jobs share: their start and end, their data and a small language model."""

import sys

import faults
import torch
import torch.distributed as dist
from torch import nn
from torch.nn import functional as F

WORDS = 50


def start(seed=0):
    """Join the group. Given a fault and a release as arguments, plant that fault on that release."""
    if sys.argv[1:] and torch.__version__.split("+")[0] == sys.argv[2]:
        getattr(faults, sys.argv[1])()
    dist.init_process_group("gloo")
    if seed is not None:
        torch.manual_seed(seed)


def finish():
    done = dist.barrier(async_op=True)
    done.wait()
    dist.destroy_process_group()
    return done


def log(step, loss):
    if dist.get_rank() == 0:
        print(f"step {step} loss {loss.item():.6f}", flush=True)


def own(*shape):
    """This rank's share of random numbers, from the global generator."""
    return torch.randn(dist.get_world_size(), *shape)[dist.get_rank()]


def curve(inputs):
    return torch.stack([inputs[..., :4].sum(-1).sin(), inputs[..., 4] * inputs[..., 5]], -1)


def points(count=32):
    inputs = own(count, 16)
    return inputs, curve(inputs)


def sentences(count=4, length=16):
    """Words and their successors, each a little higher than the last."""
    jumps = torch.randint(1, 4, (dist.get_world_size(), count, length + 1))[dist.get_rank()]
    words = jumps.cumsum(1) % WORDS
    return words[:, :-1], words[:, 1:]


def mlp(activation=nn.GELU):
    return nn.Sequential(nn.Linear(16, 32), activation(), nn.Linear(32, 32), activation(), nn.Linear(32, 2))


class Block(nn.Module):
    def __init__(self, width, dropout):
        super().__init__()
        self.norms = nn.ModuleList([nn.LayerNorm(width), nn.LayerNorm(width)])
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))
        self.dropout = nn.Dropout(dropout)

    def forward(self, hidden):
        q, k, v = self.qkv(self.norms[0](hidden)).unflatten(2, (3, -1, 16)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        hidden = hidden + self.dropout(self.out(mixed.transpose(1, 2).flatten(2)))
        return hidden + self.dropout(self.mlp(self.norms[1](hidden)))


def transformer(width=32, layers=2, dropout=0.0):
    blocks = [Block(width, dropout) for _ in range(layers)]
    return nn.Sequential(nn.Embedding(WORDS, width), *blocks, nn.LayerNorm(width), nn.Linear(width, WORDS))


def surprise(logits, words):
    return F.cross_entropy(logits.float().flatten(0, 1), words.flatten())
