"""The steps of a trial: a run of a cell that is altered, to explain a difference in its training."""

import math
from dataclasses import replace

from matrix.core.probes import Probe
from matrix.planning.profiling import profiled
from matrix.planning.steps import Step
from matrix.rankside.in_rank import patches
from matrix.store.results import Tracing, Trial

_HASH_SEED = "PYTHONHASHSEED"  # which decides the order of a set of texts, such as a vocabulary
_NO_COMPILING = "TORCHDYNAMO_DISABLE"
_SLOWDOWN_OF_TRACING = 5


def altered(step: Step, trial: Trial, gives: bool = False) -> Step:
    """`gives`: it runs first, on the side that sets the standard, and saves what the other is to take."""
    step = _seeded(step)
    if trial.kind == "seeded" or (trial.only_the_reader and step.handoff == "write"):
        return step
    if trial.tracing:
        return _traced(step, trial.tracing, gives)
    if trial.kind == "old-start":
        return _with_the_old_start(step, trial.number, gives)
    if trial.kind == "profiled":
        return profiled(step, trial.step, trial.step + trial.number)
    name = patches.NUDGE if trial.kind == "nudged" else patches.RESEED
    return step.patched(name, Probe.NUDGE, step=trial.step, size=trial.size, number=trial.number)


def _with_the_old_start(step: Step, number: int, gives: bool) -> Step:
    return step.patched(patches.OLD_START, Probe.OLD_START, gives=gives, every_draw=number > 0)


def _traced(step: Step, tracing: Tracing, gives: bool) -> Step:
    if tracing.old_start is not None:
        step = _with_the_old_start(step, tracing.old_start, gives)
    if tracing.eager:
        step = replace(
            step, variables=(*step.variables, (_NO_COMPILING, "1")), patches=(*step.patches, patches.EAGER)
        )
    if step.handoff != tracing.stage:
        return step
    last = min(max(tracing.steps), step.probes.get(Probe.STEP_LIMIT, {}).get("steps", math.inf))
    step = replace(step, timeout=step.timeout * _SLOWDOWN_OF_TRACING)
    return step.patched(patches.END_AFTER_STEPS, Probe.STEP_LIMIT, steps=last).patched(
        patches.TRACE,
        Probe.TRACE,
        gives=gives,
        steps=sorted({*tracing.steps, *(each - 1 for each in tracing.steps)}),
        replayed_steps=tracing.steps,
        replays=tracing.replays,
    )


def _seeded(step: Step) -> Step:
    if patches.SEED in step.skipped_patches:
        return step
    variables = {_HASH_SEED: "0"} | dict(step.variables)
    return replace(step, variables=tuple(variables.items())).patched(patches.SEED, Probe.SEED)
