"""How much other processes have held up this one's training, which a step's time alone cannot tell."""

from __future__ import annotations

from .. import processes
from . import training_steps

_at_first: list[int] = []


def watch() -> None:
    training_steps.before_backward.append(_backward)


def _backward(backward: training_steps.Backward) -> None:
    global _at_first
    _at_first = _at_first or _ran_and_queued()


def so_far() -> float | None:
    """The seconds that the main thread waited for a core, for each second that it ran."""
    now = _ran_and_queued() if _at_first else []
    if not now or now[0] <= _at_first[0]:
        return None
    return round((now[1] - _at_first[1]) / (now[0] - _at_first[0]), 3)


def _ran_and_queued() -> list[int]:
    """In nanoseconds. Empty where the kernel does not count them."""
    return [int(word) for word in processes.read("/proc/self/schedstat").split()[:2]]
