"""A Function that marks its input dirty used to escape the check that other in-place operations get."""

import sys

import torch


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x)
        return x.mul_(2)

    @staticmethod
    def backward(ctx, gradient):
        return gradient * 2


view = torch.ones(4, requires_grad=True).view(2, 2)
assert Doubled.apply(view.clone() if "--clone" in sys.argv else view).sum() == 8
