"""Find the nearest version of a package that works, in few tries.

A version's place is its distance from the target's own, which has place 0. The search doubles that distance
until one works, so a newest version that is broken for another reason misleads nothing.
"""

from collections.abc import Callable, Hashable, Mapping
from itertools import pairwise

GO = "go"
_FEW = 4  # so many are tried, and not assumed to fail


def next_place(outcomes: Mapping[int, Hashable], furthest_up_to: Callable[[int], int]) -> int | None:
    """`outcomes`: GO, or a value that is equal for versions that fail alike.

    Between two that fail alike, all are taken to fail so. Between any other two, one may work.
    """
    cure = nearest_cure(outcomes)
    tried = sorted(place for place in outcomes if cure is None or place <= cure)
    for near, far in pairwise(tried):
        if far - near > 1 and outcomes[near] != outcomes[far]:
            return (near + far) // 2
    if cure is None and (further := furthest_up_to(max(2 * tried[-1], 1))) > tried[-1]:
        return further
    left = passed_over(outcomes)
    return left[0] if 0 < len(left) <= _FEW else None


def nearest_cure(outcomes: Mapping[int, Hashable]) -> int | None:
    return min((place for place, outcome in outcomes.items() if outcome == GO), default=None)


def passed_over(outcomes: Mapping[int, Hashable]) -> list[int]:
    """List the places that were not tried, up to the cure or else to the furthest try."""
    return [place for place in range(nearest_cure(outcomes) or max(outcomes)) if place not in outcomes]
