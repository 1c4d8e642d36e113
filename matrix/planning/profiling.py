"""The step of a profiled trial."""

from dataclasses import replace

from matrix.core.probes import Probe, Probes
from matrix.planning.steps import Step
from matrix.rankside.in_rank import patches

_SLOWDOWN_OF_PROFILING = 3


def profiled(step: Step, first: int, last: int) -> Step:
    """Profile from one optimizer step to another, and end there. It is fresh, as the measured runs were."""
    probes: Probes = {probe: each for probe, each in step.probes.items() if probe is not Probe.TRAINING}
    # Otherwise a kernel's time would count for whichever later call waits for the GPU.
    waiting = {"CUDA_LAUNCH_BLOCKING": "1"} if step.gpus_per_rank else {}
    return replace(
        step.started_fresh(),
        probes={**probes, Probe.PROFILE: {"first": first, "last": last}},
        variables=tuple((dict(step.variables) | waiting).items()),
        timeout=step.timeout * _SLOWDOWN_OF_PROFILING,
    ).patched(patches.END_AFTER_STEPS, Probe.STEP_LIMIT, steps=last)
