"""The steps of a trial: a run of a cell that is altered, to explain a difference in its training."""

from dataclasses import replace

from matrix.core.probes import Probe
from matrix.planning.steps import Step
from matrix.rankside.in_rank import patches
from matrix.store.results import Trial

_HASH_SEED = "PYTHONHASHSEED"  # which decides the order of a set of texts, such as a vocabulary


def altered(step: Step, trial: Trial) -> Step:
    step = _seeded(step)
    if trial.kind == "seeded" or (trial.only_the_reader and step.handoff == "write"):
        return step
    if trial.kind == "old-start":
        return step.patched(patches.OLD_START, Probe.OLD_START, gives=False, every_draw=trial.number > 0)
    name = patches.NUDGE if trial.kind == "nudged" else patches.RESEED
    return step.patched(name, Probe.NUDGE, step=trial.step, size=trial.size, number=trial.number)


def giving_its_start(step: Step, trial: Trial) -> Step:
    return _seeded(step).patched(patches.OLD_START, Probe.OLD_START, gives=True, every_draw=trial.number > 0)


def _seeded(step: Step) -> Step:
    if patches.SEED in step.skipped_patches:
        return step
    variables = {_HASH_SEED: "0"} | dict(step.variables)
    return replace(step, variables=tuple(variables.items())).patched(patches.SEED, Probe.SEED)
