"""Which release to try next, and where the verdict changes. Pure."""

import itertools
import math
from collections.abc import Mapping

# For each position tried: whether the bug shows there, or None if that release cannot say.
Readings = Mapping[int, bool | None]


def boundaries(readings: Readings) -> list[tuple[int, int]]:
    return [(low, high) for low, high in _neighbours(readings) if readings[low] != readings[high]]


def next_to_try(readings: Readings, count: int) -> int | None:
    for end in (range(count), reversed(range(count))):
        for position in end:
            if position not in readings:
                return position
            if readings[position] is not None:
                break
    gaps = {
        pair: [p for p in range(pair[0] + 1, pair[1]) if p not in readings] for pair in _neighbours(readings)
    }
    changes = boundaries(readings)
    for pair in changes:
        if gaps[pair]:
            return gaps[pair][len(gaps[pair]) // 2]
    # Bugs come and go, so ends that agree prove little: look between them, widest gap first.
    looks = sum(reading is not None for reading in readings.values()) - 2
    widest = max(gaps.values(), key=len, default=[])
    if not changes and widest and looks <= math.ceil(math.log2(count)):
        return widest[len(widest) // 2]
    return None


def _neighbours(readings: Readings) -> list[tuple[int, int]]:
    return list(itertools.pairwise(sorted(p for p, reading in readings.items() if reading is not None)))
