"""How far two lists of fingerprints are apart."""

import math
from collections.abc import Iterable
from functools import cached_property

from matrix.core.grouping import grouped
from matrix.rankside.trace_records import GENERATOR, GRADIENT, UNREADABLE, Value

ValuePair = tuple[Value, Value]  # the old side's and the target's
_OF_THE_SKETCH = 1e-9  # each release adds it up in its own order
_DEVIATIONS = 6  # chance goes beyond that once in a billion
_FEWEST_FOR_A_RATIO, _MOST_UNEXPLAINED_BY_A_RATIO = 8, 0.1


def kind_of(value: Value) -> str:
    """Such as `gradient` or `lr`."""
    return value.label.partition(" ")[0]


def paired(old: Iterable[Value], new: Iterable[Value]) -> list[ValuePair]:
    """Leave out what only one release has, except that a draw or a gradient on one side is a difference."""
    was, now = ({value.label: value for value in side} for side in (old, new))
    for label in was.keys() ^ now.keys():
        lacking, value = (now, was[label]) if label in was else (was, now[label])
        if kind_of(value) in (GENERATOR, GRADIENT):
            zeros = [0.0] * len(value.sketch)
            lacking[label] = value._replace(
                checksum=0, sketch=zeros, moments=[0.0] * 3, not_finite=0, source=None
            )
    return [
        (was[label], value)
        for label, value in now.items()
        if label in was and not (was[label].is_default and value.is_default)
    ]


class Difference:
    def __init__(self, pairs: list[ValuePair]) -> None:
        self.pairs = pairs
        self.unequal = [pair for pair in pairs if not _are_equal(*pair)]

    def __bool__(self) -> bool:
        return bool(self.unequal)

    @property
    def is_comparable(self) -> bool:
        return all(_can_be_compared(*pair) for pair in self.unequal)

    @property
    def other_form(self) -> ValuePair | None:
        return next(((old, new) for old, new in self.unequal if old.form != new.form), None)

    @property
    def other_nans(self) -> ValuePair | None:
        return next(((old, new) for old, new in self.unequal if old.not_finite != new.not_finite), None)

    @cached_property
    def widest(self) -> list[ValuePair]:
        """The values of the kind that differs most, equal ones too. Those of one kind count as one vector."""
        kinds = {kind_of(new) for _, new in self.unequal} - {GENERATOR}
        groups = grouped((kind_of(pair[1]), pair) for pair in self.pairs if kind_of(pair[1]) in kinds)
        return max(groups.values(), key=_share, default=[])

    @property
    def worst(self) -> ValuePair | None:
        return max(self.widest, key=lambda pair: _distance(*pair), default=None)

    @cached_property
    def size(self) -> float:
        """As a share of the values."""
        if not self.is_comparable:
            return math.inf
        return 1.0 if self.other_nans else _share(self.widest)

    @cached_property
    def ratio(self) -> float | None:
        """The factor, if the target's values are the old side's times one."""
        if self.other_form or sum(new.size for _, new in self.widest) < _FEWEST_FOR_A_RATIO:
            return None
        numbers = [each for old, new in self.widest for each in zip(old.sketch, new.sketch, strict=False)]
        if not (squares := sum(was * was for was, _ in numbers)):
            return None
        ratio = sum(was * now for was, now in numbers) / squares
        rest, whole = (math.hypot(*(now - factor * was for was, now in numbers)) for factor in (ratio, 1))
        return ratio if rest < _MOST_UNEXPLAINED_BY_A_RATIO * min(1, abs(ratio)) * whole else None

    @property
    def rounding(self) -> float:
        """That of the coarsest type among them."""
        return max((value.rounding for pair in self.pairs for value in pair), default=0.0)

    @property
    def are_other_draws(self) -> bool:
        """Whether they could come from one distribution, and are not the same numbers scaled."""
        tensors = [(old, new) for old, new in self.unequal if new.size]
        return self.ratio is None and all(_have_like_moments(*pair) for pair in tensors)


def _can_be_compared(old: Value, new: Value) -> bool:
    """Releases may spread one DTensor over the ranks in two ways."""
    return UNREADABLE not in (old.size, new.size) and old.placements == new.placements


def _are_equal(old: Value, new: Value) -> bool:
    is_alike = (old.form, old.checksum, old.not_finite) == (new.form, new.checksum, new.not_finite)
    return is_alike and _can_be_compared(old, new) and _share([(old, new)]) <= _OF_THE_SKETCH


def _distance(old: Value, new: Value) -> float:
    return math.dist(old.sketch, new.sketch) if len(old.sketch) == len(new.sketch) else math.inf


def _share(pairs: list[ValuePair]) -> float:
    if any(old.checksum != new.checksum and not (old.sketch or new.sketch) for old, new in pairs):
        return 1.0  # another choice, such as a type
    whole = max(math.sqrt(sum(pair[side].moments[2] for pair in pairs)) for side in (0, 1))
    return math.hypot(*(_distance(*pair) for pair in pairs)) / whole if whole else 0.0


def _have_like_moments(old: Value, new: Value) -> bool:
    """Compare their means, and those of their magnitudes."""
    limit = _DEVIATIONS * (1 + 16 / new.size)  # a few numbers tell their own spread badly
    for at in (0, 1):
        means = [each.moments[at] / each.size for each in (old, new)]
        variances = (old.moments[2] + new.moments[2]) / new.size - sum(mean * mean for mean in means)
        if abs(means[0] - means[1]) > limit * math.sqrt(max(variances, 0) / new.size):
            return False
    return True
