"""One operator on DTensors against the same operator on plain tensors.

Arguments: OP forward|backward PLACEMENTS INPUTS
"""

import contextlib
import functools
import gc
import math
import os
import sys
import warnings

import answers
import caches
import checks
import plain
import ranks
import refusals
import script
import spreads
import torch
import torch.distributed.tensor as dtensor
from samples import OPERATORS, sample_named

MESH = spreads.mesh_shape(int(os.environ["WORLD_SIZE"]))
IS_ALONE = not ranks.asked("run")


def list_checks(only, deep):
    names = [name for text in only.get("op", ()) for name in text.split(",") if name in OPERATORS]
    names = names or list(OPERATORS)
    share = math.ceil(len(names) / math.prod(MESH))
    mine = names[int(os.environ["RANK"]) * share :][:share]
    ranks.report(checks=[each for name in mine for each in checks.checks_of(name, MESH, deep)])


@functools.lru_cache(None)
def mesh():
    return dtensor.init_device_mesh(ranks.DEVICE, MESH)


@contextlib.contextmanager
def no_stacks_kept():
    """To plan a call, DTensor reads the whole stack's source, which it needs only for debugging."""
    sys.tracebacklimit = 0
    try:
        yield
    finally:
        del sys.tracebacklimit


def plain_answer(results, tensors):
    """The checks were chosen on the CPU, and a GPU lacks some of its operators."""
    try:
        return [part.cpu() for part in results(*(tensor.clone() for tensor in tensors))]
    except Exception as error:
        if ranks.DEVICE == "cpu" or ranks.breaks_the_gpu(error):
            raise
        raise ranks.Skipped(f"it fails on plain tensors too: {refusals.in_words(error)}") from None


def check():
    name, phase, placements, inputs = sys.argv[1:]
    sample = sample_named(name, inputs)
    if sample is None:
        raise ranks.Skipped(f"this release has no such inputs for {name}")
    caches.forget_all_but((name, placements, inputs))
    source = script.Script(name, phase, placements, sample, MESH)
    tensors = [tensor.to(ranks.DEVICE) for tensor in sample.tensors]
    names = {each: getattr(dtensor, each) for each in script.NAMES}
    names.update(zip(source.names, tensors), torch=torch, mesh=mesh(), **{plain.FROM_OP_DB: OPERATORS[name]})
    exec(source.results(source.parts), names)
    expected = plain_answer(names["results"], tensors)
    if IS_ALONE:  # a crash or a hang leaves no later chance
        print(source.text(source.parts), flush=True)
    try:
        with no_stacks_kept():
            exec(source.spread(), names)
            actual = names["results"](*(names[f"d{at}"] for at in range(len(tensors))))
            actual = [part.cpu() for part in actual]  # a GPU's kernel fails only once it is waited for
    except Exception as error:
        if refusals.is_clean(error):
            raise refusals.Refusal(refusals.in_words(error)) from None
        print(source.text(source.parts))
        raise refusals.InternalError(refusals.in_words(error)) from error
    comparison = answers.Comparison(actual, expected, names["results"], sample.tensors)  # nudged on the CPU
    wrong = comparison.first_wrong()
    if wrong:
        part = source.parts[wrong[0]]
        print(source.text([part]))
        return [f"{part} {wrong[1]}"]
    unchecked = comparison.first_unchecked()
    if unchecked:
        raise ranks.Skipped(f"a wrong {source.parts[unchecked[0]]} would go unnoticed, since {unchecked[1]}")
    return []


warnings.simplefilter("ignore")
gc.set_threshold(100_000)  # planning makes many objects, and little garbage
if not ranks.asked("list"):
    ranks.run(check)
else:
    list_checks(**ranks.asked("list"))
