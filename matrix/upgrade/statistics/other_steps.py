"""Whether the target has the old side's steps, or ends early, starts again or falls silent on a rank."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from matrix.core.observation import NO_STEP
from matrix.core.text import counted
from matrix.store.series import Curve
from matrix.upgrade.statistics.alignment import (
    Attempts,
    by_rank,
    changes,
    ends_of_passes,
    have_the_same_steps,
    shows_every_value,
)

_SHARE_OF_A_VARYING_LENGTH = 0.75


class OtherSteps(NamedTuple):
    new: str  # what the target has, in words
    old: str
    attempts: int  # those of the target's that show it
    step: int
    position: int | None  # of that step among the values, from 1
    old_repeats: bool = True  # False: its length varies, and the target's is far outside of that


def find(old: Attempts, new: Attempts) -> OtherSteps | None:
    found = [*_silent_ranks(old, new)]
    for curves in by_rank([*old, *new]) if all([*old, *new]) else ():
        was, now = curves[: len(old)], curves[len(old) :]
        rule = _of_bars if was[0].from_a_bar else _of_lines if have_the_same_steps(was) else _of_varying_lines
        found += rule(was, now)
    return max(found, key=lambda each: each.attempts, default=None)


def _silent_ranks(old: Attempts, new: Attempts) -> Iterator[OtherSteps]:
    """Another rank may do the printing, but fewer may not."""
    fewest = min(map(len, old))
    for curve in old[0]:
        silent = sum(len(curves) < fewest and all(c.rank != curve.rank for c in curves) for curves in new)
        if silent and (not curve.from_a_bar or shows_every_value(curve)):
            first = 1 if curve.steps[0] == NO_STEP else int(curve.steps[0])
            yield OtherSteps(f"no value from rank {curve.rank}", f"{len(curve.values):,}", silent, first, 1)


def _of_lines(old: Sequence[Curve], new: Sequence[Curve]) -> Iterator[OtherSteps]:
    if odd := [each for each in new if not have_the_same_steps([old[0], each])]:
        was, now = old[0].steps, odd[0].steps
        length = min(len(was), len(now))
        at = int(np.argmax(np.append(was[:length] != now[:length], True)))
        label = (was if at < len(was) else now)[at]
        step = int(at + 1 if label == NO_STEP else label)
        yield OtherSteps(counted(len(now), "value"), f"{len(was):,}", len(odd), step, at + 1)


def _of_varying_lines(old: Sequence[Curve], new: Sequence[Curve]) -> Iterator[OtherSteps]:
    """For a job that stops when it has converged, or prints by the clock."""
    was, now = ([_length(curve) for curve in side] for side in (old, new))
    low, high = _SHARE_OF_A_VARYING_LENGTH * min(was), max(was) / _SHARE_OF_A_VARYING_LENGTH
    odd = [length for length in now if not low <= length <= high]
    if 2 * len(odd) > len(now):
        span = f"{min(was):,} to {max(was):,}"
        yield OtherSteps(counted(odd[0], "step"), span, len(odd), min(odd[0], *was) + 1, None, False)


def _of_bars(old: Sequence[Curve], new: Sequence[Curve]) -> Iterator[OtherSteps]:
    if odd := [bar for bar in new if all(_is_shorter(bar, each) or _is_shorter(each, bar) for each in old)]:
        was, now = _steps_drawn(old[0]), _steps_drawn(odd[0])
        yield OtherSteps(
            f"about {counted(now, 'step')} in a bar", f"{was:,}", len(odd), min(was, now) + 1, None
        )


def _is_shorter(bar: Curve, other: Curve) -> bool:
    ends, others = ends_of_passes(bar), ends_of_passes(other)
    counts_less = bool(ends.sum() < others.sum())
    shown, shown_by_the_other = (changes(each).values for each in (bar, other))
    if shows_every_value(other) and shows_every_value(bar):
        is_drawn_less = _steps_drawn(bar) + 1 < _SHARE_OF_A_VARYING_LENGTH * _steps_drawn(other)
        # A count may lag, and a value may repeat, so one sign is not enough.
        return sum([counts_less, is_drawn_less, len(shown) < len(shown_by_the_other)]) > 1
    if not counts_less or np.array_equal(shown, shown_by_the_other):
        return False
    # The clock picks the counts, so the last may lag by as many as are ever skipped, but not by half.
    lag = np.minimum(max(np.diff(each.steps, prepend=0).max() for each in (bar, other)), others / 2)
    return len(ends) < len(others) or bool((others - ends[: len(others)] > lag).any())


def _steps_drawn(bar: Curve) -> int:
    """A step either moves the count, or redraws the bar under the same one."""
    return max(int(ends_of_passes(bar).sum()), int((np.diff(bar.steps) == 0).sum()))


def _length(curve: Curve) -> int:
    return len(curve.steps) if (curve.steps == NO_STEP).any() else int(ends_of_passes(curve).sum())
