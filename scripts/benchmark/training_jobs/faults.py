"""Faults that a release might have. Each changes torch, so the job's own code is the same on both sides."""

import functools
import itertools
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.nn import functional as F
from torch.nn.parallel import DistributedDataParallel
from torch.optim.lr_scheduler import LRScheduler
from torch.utils.data import BatchSampler


def _wrap(owner, name, wrapper):
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(*args, **kwargs):
        return wrapper(original, *args, **kwargs)

    setattr(owner, name, wrapped)


def _change_losses(change, first=1):
    calls = itertools.count(1)

    def changed(original, *args, **kwargs):
        loss = original(*args, **kwargs)
        return change(loss) if loss.requires_grad and next(calls) >= first else loss

    for name in ("mse_loss", "cross_entropy", "binary_cross_entropy_with_logits"):
        _wrap(F, name, changed)


def _scale_gradients(factor, first=1):
    def hooked(loss):
        loss.register_hook(lambda gradient: gradient * factor)
        return loss.clone()

    _change_losses(hooked, first)


def _change_groups(change):
    def add(original, optimizer, group):
        original(optimizer, group)
        change(optimizer.param_groups[-1])

    _wrap(torch.optim.Optimizer, "add_param_group", add)


def _change_batches(change):
    _wrap(BatchSampler, "__iter__", lambda original, sampler: iter(change(list(original(sampler)))))


def gradients():
    _scale_gradients(1.01)


def late_gradients():
    _scale_gradients(1.01, first=15)


def one_ranks_gradients():
    _change_losses(lambda loss: loss.detach() + (loss - loss.detach()) * (1 + 0.02 * dist.get_rank()))


def one_layers_gradient():
    _change_groups(lambda group: group["params"][0].register_hook(lambda gradient: gradient * 1.1))


def flipped_sign():
    """Of one bias's gradient, which leaves every norm of the first step as it was."""
    _change_groups(lambda group: group["params"][-1].register_hook(torch.neg))


def rate():
    _change_groups(lambda group: group.update(lr=group["lr"] * 1.01))


def update():
    """Adam's steps are 1% longer than its rate says."""
    adam = sys.modules["torch.optim.adam"]
    _wrap(adam, "adam", lambda original, *args, lr, **kwargs: original(*args, lr=lr * 1.01, **kwargs))


def late_schedule():
    calls = itertools.count()  # the scheduler's constructor makes the first
    _wrap(LRScheduler, "step", lambda original, *args: None if next(calls) == 1 else original(*args))


def no_weight_decay():
    _change_groups(lambda group: group.update(weight_decay=0.0))


def betas():
    _change_groups(lambda group: group.update(betas=(0.9, 0.99)))


def frozen_parameter():
    def build(original, wrapper, model, **kwargs):
        list(model.parameters())[1].requires_grad_(False)
        original(wrapper, model, **kwargs)

    _wrap(DistributedDataParallel, "__init__", build)


def no_all_reduce():
    def keep(state, bucket):
        future = torch.futures.Future()
        future.set_result(bucket.buffer())
        return future

    def build(original, wrapper, *args, **kwargs):
        original(wrapper, *args, **kwargs)
        wrapper.register_comm_hook(None, keep)

    _wrap(DistributedDataParallel, "__init__", build)


def no_zero_grad():
    _wrap(torch.optim.Optimizer, "zero_grad", lambda *args, **kwargs: None)


def no_clipping():
    _wrap(nn.utils, "clip_grad_norm_", lambda original, weights, limit: original(weights, float("inf")))


def doubled_init():
    _wrap(nn.init, "trunc_normal_", lambda original, weight, std: original(weight, std=2 * std))


def dropout_rate():
    _wrap(F, "dropout", lambda original, hidden, p, *args: original(hidden, 1.5 * p, *args))


def silent_bfloat16():
    _wrap(F, "linear", lambda original, *tensors: original(*(each.bfloat16() for each in tensors)).float())


def attention_scale():
    _wrap(F, "scaled_dot_product_attention", lambda original, *args, **kw: original(*args, scale=0.3, **kw))


def late_nan():
    _change_losses(lambda loss: loss * float("nan"), first=19)


def fewer_steps():
    _change_batches(lambda batches: batches[:-1])


def skipped_batch():
    _change_batches(lambda batches: batches[:9] + batches[10:])
