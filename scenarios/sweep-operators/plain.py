"""What an operator does with plain tensors: how to call it, and whether it has one right answer.

That is tried on the CPU. On a GPU, an input outside the operator's domain can break every later call.
"""

import contextlib
import functools
import re

import torch
from samples import OPERATORS
from torch.utils._python_dispatch import TorchDispatchMode

# Their results depend on what was in memory, or on where the elements lie, which sharding leaves open.
ABOUT_MEMORY = re.compile(r"empty|as_strided|resize")
IN_ANY_ORDER = re.compile(r"topk\(x0(, [^,]+){3}, False\)|sorted=False")
FROM_OP_DB = "described"


class NoticeRandomness(TorchDispatchMode):
    """From inside, since op_db puts the generator's state back after each call."""

    drew = False

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if torch.Tag.nondeterministic_seeded not in function.tags:
            return function(*args, **(kwargs or {}))
        before = torch.get_rng_state()
        result = function(*args, **(kwargs or {}))
        self.drew = self.drew or not torch.equal(before, torch.get_rng_state())
        return result


def call(function, sample, name, with_gradients=()):
    """Its result, and the inputs that it was given."""
    values = {f"x{at}": each.clone() for at, each in enumerate(sample.tensors)}
    for x in with_gradients:
        values[x].requires_grad_()
    names = {"torch": torch, FROM_OP_DB: OPERATORS[name], **values}
    return eval(f"{function}({sample.arguments})", names), values


def parts(result, path=""):
    """Each tensor or number in a result, by the subscripts that lead to it."""
    if isinstance(result, (list, tuple)):
        return {k: v for at, item in enumerate(result) for k, v in parts(item, f"{path}[{at}]").items()}
    return {path: result} if isinstance(result, (torch.Tensor, bool, int, float)) else {}


@functools.lru_cache(256)
def phases_of(name, sample):
    """Those in which a DTensor can be held to the plain operator's answer."""
    if ABOUT_MEMORY.search(name) or IN_ANY_ORDER.search(f"{name}({sample.arguments})"):
        return ()
    try:
        with NoticeRandomness() as randomness:
            results = parts(call(FROM_OP_DB, sample, name)[0]).values()
    except Exception:  # as when a size that we cut is also among its options
        return ()
    if randomness.drew or not results or any(torch.as_tensor(r).layout != torch.strided for r in results):
        return ()
    return ("forward", "backward") if gradients_of(name, sample) else ("forward",)


@functools.lru_cache(256)
def gradients_of(name, sample):
    """The part of its result that a gradient starts from, and the inputs that get one. None if none does."""
    inputs = [f"x{at}" for at, tensor in enumerate(sample.tensors) if tensor.is_floating_point()]
    found = _gradients(name, sample, inputs)
    if found or len(inputs) < 2:
        return found
    # Some inputs must not ask for one, such as a loss's class weights.
    return _gradients(name, sample, [x for x in inputs if _gradients(name, sample, [x])])


def _gradients(name, sample, wanted):
    with contextlib.suppress(Exception):
        result, inputs = call(function_of(name, sample), sample, name, wanted)
        for path, start in parts(result).items():
            if getattr(start, "requires_grad", False) and start.is_floating_point():
                start.sum().backward(retain_graph=True)
                leaves = [x for x in wanted if inputs[x].grad is not None]
                if leaves:
                    return path, leaves
    return None


@functools.lru_cache(256)
def function_of(name, sample):
    """Its public name, unless only op_db's own wrapper takes these arguments."""
    op = OPERATORS[name]
    for function in (f"torch.{op.name}", f"torch.Tensor.{op.name}"):
        try:
            if eval(function) is not op.op:
                got, want = (call(each, sample, name)[0] for each in (function, FROM_OP_DB))
                torch.testing.assert_close(got, want, rtol=0, atol=0, equal_nan=True)
        except Exception:
            continue
        return function
    return FROM_OP_DB
