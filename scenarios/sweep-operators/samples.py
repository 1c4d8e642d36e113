"""The sample inputs that a release ships for each operator, in a form that a short script can hold."""

import functools
import hashlib
import itertools
import math
import random

import numpy
import torch
from ranks import DEVICE

if DEVICE == "cuda":  # TF32 rounds more coarsely than the tolerance, and importing op_db freezes the flag
    torch.backends.cudnn.allow_tf32 = False

from torch.testing._internal.common_methods_invocations import op_db

OPERATORS = {".".join(filter(None, [op.name, op.variant_test_name])): op for op in op_db}
MOST_SAMPLES, MOST_ELEMENTS = 40, 1000
MOST_PLACEMENTS = 500  # of all inputs together: DTensor may weigh each, which can take it half a minute
NAMED_INPUTS = 3  # whose shapes are in a sample's name
DTYPES = (torch.float32, torch.int64, torch.bool)
CONSTANTS = (bool, int, str, type(None), type(...), slice, torch.dtype, torch.memory_format, torch.layout)


class Unwritable(Exception):
    """A script cannot hold this argument as a literal."""


class Sample:
    """The arguments of one call: its tensors, and source text in which they are x0, x1 and so on."""

    def __init__(self, tensors, arguments, digest):
        self.tensors, self.arguments, self.digest, self._cuts = tensors, arguments, digest, {}
        shapes = "+".join("x".join(map(str, t.shape)) or "0d" for t in tensors[:NAMED_INPUTS])
        # Releases that give this name to a sample give the operator the same values and options.
        self.name = f"{shapes}-{digest}"

    def resized(self, old, new):
        """With each dimension of one size cut to another. None if it has indices, which might overrun."""
        if new == old:
            return self
        if not all(t.is_floating_point() or t.dtype == torch.bool for t in self.tensors[1:]):
            return None
        if (old, new) not in self._cuts:
            cut = [t[tuple(slice(new if size == old else size) for size in t.shape)] for t in self.tensors]
            tensors = [t.clone(memory_format=torch.contiguous_format) for t in cut]
            self._cuts[old, new] = Sample(tensors, self.arguments, self.digest)
        return self._cuts[old, new]


def sample_named(name, wanted):
    """None if this release has no such inputs for the operator."""
    for whole in samples_of(name) if name in OPERATORS else ():
        if wanted.endswith(whole.digest):
            sizes = sorted({size for tensor in whole.tensors[:NAMED_INPUTS] for size in tensor.shape})
            cuts = (whole.resized(old, new) for old in sizes for new in range(old - 1, 0, -1))
            return next(
                (each for each in itertools.chain([whole], cuts) if each and each.name == wanted), None
            )
    return None


@functools.lru_cache(8)
def samples_of(name):
    op = OPERATORS[name]
    dtype = next((each for each in DTYPES if each in op.supported_dtypes("cpu")), None)
    found = {}
    for given in itertools.islice(_generated(op, dtype) if dtype else (), MOST_SAMPLES):
        tensors = []
        try:
            words = [_source(value, tensors) for value in (given.input, *given.args)]
            words += [f"{key}={_source(value, tensors)}" for key, value in given.kwargs.items()]
        except Unwritable:
            continue
        if tensors and placements_of(tensors) <= MOST_PLACEMENTS:
            arguments = ", ".join(words)
            sample = Sample(tensors, arguments, _digest(tensors, arguments))
            found.setdefault((sample.arguments, *(t.shape for t in tensors)), sample)
    return list(found.values())


def placements_of(tensors):
    return math.prod(tensor.dim() + 2 for tensor in tensors)


def _digest(tensors, arguments):
    values = b"".join(str((t.dtype, t.shape)).encode() + t.numpy().tobytes() for t in tensors)
    return hashlib.sha256(arguments.encode() + values).hexdigest()[:6]


def _generated(op, dtype):
    """Seeded anew for each, so that a sample which a release adds leaves the others as they were."""
    _seed()
    for given in op.sample_inputs_func(op, "cpu", dtype, False):
        yield given
        _seed()


def _seed():
    for seed in (torch.default_generator.manual_seed, random.seed, numpy.random.seed):
        seed(0)


def _source(value, tensors):
    if isinstance(value, torch.Tensor):
        tensors.append(_rounded(value))
        return f"x{len(tensors) - 1}"
    if isinstance(value, (list, tuple)):
        items = ", ".join(_source(item, tensors) for item in value)
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    if isinstance(value, float):
        return number(value)
    if isinstance(value, CONSTANTS):
        return repr(value)
    raise Unwritable


def _rounded(tensor):
    """To two decimals, which also hides how one CPU's last digits differ from another's."""
    if tensor.layout != torch.strided or tensor.is_complex() or not 0 < tensor.numel() <= MOST_ELEMENTS:
        raise Unwritable
    if tensor.device.type != "cpu":  # where there is a GPU, a few operators add samples on it
        raise Unwritable
    if tensor.dtype in (torch.float32, torch.float64):
        tensor = ((tensor.detach().double() * 100).round() / 100 + 0.0).to(tensor.dtype)
    elif tensor.is_floating_point():
        raise Unwritable
    return tensor.clone(memory_format=torch.contiguous_format)


def number(value):
    return repr(float(value)) if value - value == 0 else f'float("{value}")'
