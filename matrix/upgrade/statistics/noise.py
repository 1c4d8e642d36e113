"""Whether two sides' attempts at a series could be draws of one job. Rows are attempts, and columns steps.

The steps of one attempt are not independent, and its seed may shift them all. So each attempt gives one
number for a stretch, and only the spread of those between attempts counts as noise.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from matrix.store.series import Numbers, Steps
from matrix.upgrade.statistics import intervals

_PARTS = 4
_SURE, _SUSPECT, _SUSPECT_AT_THE_END, _LIKELY = 0.9999, 0.999, 0.99, 0.95
_FURTHER = 2  # times as far as any old attempt strays
_ATTEMPTS_FOR_A_SPIKE = 5


class Departure(NamedTuple):
    columns: Steps
    is_sure: bool
    is_large: bool = True  # beyond the margin


class Weighing(NamedTuple):
    departure: Departure | None
    reach: float  # the largest share by which the means of a part may well differ
    is_close: bool


def weigh(old: Numbers, new: Numbers, rounding: Numbers, margin: float) -> Weighing:
    """Each step may differ by its `rounding`. Each part is held to its own level, since a loss falls."""
    found, reach, is_close = list[Departure](), 0.0, True
    for part in np.array_split(np.arange(old.shape[1]), min(_PARTS, old.shape[1])):
        level = float(np.mean(np.abs(old[:, part])))
        harmless = float(np.mean(rounding[part]))
        allowed = max(harmless, margin * level)
        likely = _difference(old, new, part, _LIKELY)
        furthest = max(-likely.low, likely.high)
        reach = max(reach, furthest / level if level else np.inf if furthest else 0)
        is_close &= furthest <= allowed
        found += _shift(old, new, part, harmless, _SUSPECT, is_large=not abs(likely.value) <= allowed)
        found += _spikes(old, new, part, allowed)
    for width in _widths(len(part)):  # what a blow-up in the last steps leaves is what gets saved
        found += _shift(old, new, part[-width:], allowed, _SUSPECT_AT_THE_END)
    return Weighing(max(found, key=lambda each: (each.is_sure, each.is_large), default=None), reach, is_close)


def _difference(old: Numbers, new: Numbers, columns: Steps, confidence: float) -> intervals.Estimate:
    was, now = (side[:, columns].mean(axis=1).tolist() for side in (old, new))
    return intervals.difference(was, now, confidence)


def _shift(
    old: Numbers, new: Numbers, columns: Steps, allowed: float, suspect: float, is_large: bool = True
) -> Iterator[Departure]:
    def is_beyond(confidence: float) -> bool:
        estimate = _difference(old, new, columns, confidence)
        return estimate.low > allowed or estimate.high < -allowed

    if is_beyond(suspect):
        is_sure = is_beyond(_SURE)
        yield Departure(columns, is_sure, is_large or is_sure)


def _spikes(old: Numbers, new: Numbers, part: Steps, allowed: float) -> Iterator[Departure]:
    """Find a stretch that is too short to move a mean. How far the old attempts stray sets the scale."""
    was, count = old[:, part], len(old)
    centre = was.mean(axis=0)
    # An old attempt is held against the others only, as one of the target's is.
    gaps = np.vstack([(was - centre) * count / (count - 1), new[:, part] - centre])
    sums = np.cumsum(np.pad(gaps, ((0, 0), (1, 0))), axis=1)
    for width in _widths(len(part)):
        strays = np.abs(sums[:, width:] - sums[:, :-width]) / width
        furthest = strays.max(axis=1)
        limit = _FURTHER * furthest[:count].max() + allowed
        if furthest[count:].mean() > limit:
            usual = strays[count:].mean(axis=0)
            start = int(np.argmax(usual >= min(limit, usual.max())))
            is_sure = furthest[count:].min() > limit and min(count, len(new)) >= _ATTEMPTS_FOR_A_SPIKE
            yield Departure(part[start : start + width], bool(is_sure))


def _widths(length: int) -> list[int]:
    return [4**power for power in range(length.bit_length()) if 4**power < length]
