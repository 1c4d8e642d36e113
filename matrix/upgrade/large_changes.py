"""Which changes of time and memory are large and sure enough to be named, where no limit asks."""

import statistics
from typing import TYPE_CHECKING, NamedTuple

from matrix.upgrade.statistics.intervals import Estimate

if TYPE_CHECKING:
    from matrix.upgrade.watched_steps import WatchedSteps

LARGE, _SURELY = 1.25, 1.1  # the ratio, and the near end of its interval
_LEAST_BYTES = 100 << 20  # less than this may be what one build's libraries have over another's
# Shorter delays are what a busy machine does to a small job.
_LEAST_SECONDS_A_STEP, _LEAST_SECONDS = 0.01, 0.25
_LEAST_CPU_SECONDS = 0.5  # switching between processes can double what a small job needs
_FOR_A_GAIN = 4  # good news must be so many times as many seconds to be worth further attempts


class _Pace(NamedTuple):
    mean: float
    median: float
    fastest: float
    cpu: float
    queued: float
    steps: float


def is_large(ratio: float) -> bool:
    return max(ratio, 1 / ratio) >= LARGE


def time_changed(ratio: Estimate) -> bool:
    return is_large(ratio.value) and (ratio.low > _SURELY or ratio.high < 1 / _SURELY)


def memory_changed(old: list[float], new: list[float]) -> bool:
    """Memory hardly depends on what else runs, so one attempt will do. Several must all agree."""
    less, more = max((max(old), min(new)), (max(new), min(old)), key=lambda both: both[1] - both[0])
    return more >= max(LARGE * less, less + _LEAST_BYTES)


def time_may_have_changed(old: "list[WatchedSteps]", new: "list[WatchedSteps]") -> bool:
    """Whether attempts that had no machine to themselves differ by more than its load readily explains.

    Load adds little CPU time. A step that sleeps adds none either, but then even the fastest steps are slow,
    and not from waiting for a core.
    """
    before, after = _typical(old), _typical(new)
    fast, slow, weight = (before, after, 1) if after.mean > before.mean else (after, before, _FOR_A_GAIN)

    def exceeds(more: float, less: float, factor: float, in_all: float = _LEAST_SECONDS) -> bool:
        return more >= max(factor * less, less + _LEAST_SECONDS_A_STEP, less + weight * in_all / slow.steps)

    held_up = 2 * slow.queued  # a rank also waits while its peer is queued
    return exceeds(slow.mean, fast.mean, LARGE) and (
        exceeds(slow.cpu, fast.cpu, LARGE, _LEAST_CPU_SECONDS)
        or exceeds(slow.fastest - held_up, fast.median, LARGE)
    )


def _typical(attempts: "list[WatchedSteps]") -> _Pace:
    return _Pace._make(statistics.median(getattr(each, name) for each in attempts) for name in _Pace._fields)
