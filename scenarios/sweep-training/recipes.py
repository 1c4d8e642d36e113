"""A few steps of a training recipe against the same steps in one process.

Arguments: CALL MODEL PARAMETERS ACCUMULATE CLIP RECOMPUTE PRECISION
"""

import contextlib
import sys
from collections import namedtuple

import models
import ranks
import torch
import trainers

Recipe = namedtuple("Recipe", "call model parameters accumulate clip recompute precision")
# Of each tensor's norm.
TOLERANCES = {"float32": 1e-3, "bfloat16": 0.06}


def train(trainer):
    """What it saw, by description and parameter. SGD, because Adam hides a gradient's scale."""
    # On a GPU foreach is the default, and it does not take DTensors and plain tensors together.
    optimizer = torch.optim.SGD(trainer.network.parameters(), lr=0.1, momentum=0.9, foreach=False)
    batches, seen, before = int(trainer.recipe.accumulate), {}, trainer.read()
    for step in range(models.STEPS):
        optimizer.zero_grad()
        for index in range(batches):
            with trainer.no_sync() if index < batches - 1 else contextlib.nullcontext():
                losses = trainer.backward(step * batches + index, 1 / batches)
            for share, loss in losses.items():
                seen[f"loss {index} of share {share} at step {step}", share] = models.whole(loss)
        for name, gradient in trainer.read(gradients=True).items():  # before clipping hides their scale
            seen[f"the gradient of {name} at step {step}", name] = gradient
        if trainer.recipe.clip == "norm":
            seen[f"the gradients' norm at step {step}", None] = models.whole(trainer.clip())
        optimizer.step()
    for name, weight in trainer.read().items():  # the weight itself would dwarf a wrong update
        seen[f"the change of {name}", name] = weight - before[name]
    return seen


def is_due(trainer, subject):
    if isinstance(subject, str):
        return trainer.holds(subject)
    return subject is None or subject in trainer.own_shares()


def difference(got, want, tolerance):
    if got is None:
        return "is missing"
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return f"is {got.dtype} {list(got.shape)}, not {want.dtype} {list(want.shape)}"
    if (got - want).norm() <= tolerance * want.norm():
        return None
    if not want.any():
        return "is not zero"
    return f"differs from one process's, with {(got.norm() / want.norm()).item():.3g} times its norm"


def check():
    recipe = Recipe(*sys.argv[1:])
    trainer = trainers.BY_CALL[recipe.call](recipe)
    got, want = train(trainer), train(trainers.OneProcess(trainer))
    found = [f"the logits are {each}" for each in trainer.logit_dtypes - {getattr(torch, recipe.precision)}]
    for (what, subject), wanted in want.items():
        if is_due(trainer, subject):
            how = difference(got.get((what, subject)), wanted, TOLERANCES[recipe.precision])
            found += [f"{what} {how}"] if how else []
    return found


torch.backends.cudnn.allow_tf32 = False  # it rounds float32 convolutions as coarsely as the tolerance
ranks.run(check)
