"""By how much two runs of a training differ at each step, and how much of that is rounding in any case."""

from collections.abc import Iterable
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from matrix.rankside.training_rows import PARTS
from matrix.store.series import Numbers
from matrix.store.training import Rows

Watched = dict[int, Rows]  # by rank
_FLOAT32 = 2.0**-18  # many times its own rounding, since long sums add that up
_BFLOAT16 = 2.0**-8
_LEAST = 1e-5
_OF_OUR_NORMS = 2e-6  # each release computes them, so even equal tensors may give other ones
_SMALLEST_PART = 0.03  # of the whole norm. A gradient that is zero but for rounding must not count for much
_SMALLEST_LOSS = 0.1  # of the median, for a loss that passes through zero


class Measure(IntEnum):
    """In the order in which a step meets them."""

    TRAINED = 0
    WEIGHTS = 1
    LOSS = 2
    GRADIENTS = 3
    PARTS = 4
    RATE = 5
    UPDATE = 6


_FIELDS = {
    Measure.TRAINED: ("trained",),
    Measure.WEIGHTS: ("weight_norm",),
    Measure.LOSS: ("loss",),
    Measure.GRADIENTS: ("unclipped_norm", "grad_norm"),
    Measure.PARTS: ("parts",),
    Measure.RATE: ("lr", "all_rates"),
    Measure.UPDATE: ("update_norm",),
}


class Widest(NamedTuple):
    """Where a measure differs most in one step."""

    old: float
    new: float
    rank: int
    field: str
    column: int
    trained: int


class Gaps:
    """`table` has the largest relative difference of each Measure, in a row for each step that both took."""

    def __init__(self, old: Watched, new: Watched, atol: float = 0.0) -> None:
        common = {rank: min(len(old[rank]), len(new[rank])) for rank in sorted(old.keys() & new.keys())}
        self._old, self._new = (
            np.concatenate([next(iter(old.values()))[:0], *(side[rank][:n] for rank, n in common.items())])
            for side in (old, new)
        )
        self._leave_out_what_only_one_side_reduces()
        self._ranks = np.repeat(list(common), list(common.values()))
        self.is_whole = old.keys() == new.keys() and all(len(old[rank]) == len(new[rank]) for rank in old)
        self._atol = atol
        self.steps, self._step_of_row = np.unique(self._old["step"].astype(np.int64), return_inverse=True)
        self.table = np.column_stack(
            [self._by_step(np.hstack([*map(self._relative, _FIELDS[each])]).max(axis=1)) for each in Measure]
        )

    def _leave_out_what_only_one_side_reduces(self) -> None:
        """A release may sum a DTensor's gradient sooner or later. To see that sum would take a collective."""
        masks = self._old["unreduced"].astype(np.int64) ^ self._new["unreduced"].astype(np.int64)
        left_out, rows = (masks[:, None] >> np.arange(PARTS)) & 1 > 0, masks > 0
        for side in (self._old, self._new):
            side["parts"][left_out] = side["unclipped_norm"][rows] = 0
            side["grad_norm"][rows] = np.linalg.norm(side["parts"][rows], axis=1)

    def _by_step(self, values: NDArray[np.generic]) -> Numbers:
        found = np.zeros(len(self.steps))
        np.maximum.at(found, self._step_of_row, values)
        return found

    def _values(self, field: str) -> tuple[Numbers, Numbers]:
        old, new = (side[field] for side in (self._old, self._new))
        return (old, new) if old.ndim == 2 else (old[:, None], new[:, None])

    def _relative(self, field: str) -> Numbers:
        old, new = self._values(field)
        with np.errstate(all="ignore"):
            scale = np.maximum(np.abs(old), np.abs(new))
            if field == "parts":
                scale = np.fmax(scale, _SMALLEST_PART * self._values("grad_norm")[0])
            elif field == "loss" and len(sizes := np.abs(old[np.isfinite(old) & (old != 0)])):
                scale = np.maximum(scale, _SMALLEST_LOSS * np.median(sizes))
            gaps = np.maximum(np.abs(new - old) - (0 if field == "trained" else self._atol), 0) / scale
        gaps = np.where(np.isfinite(gaps), gaps, np.isfinite(old) != np.isfinite(new))
        if field == "unclipped_norm":  # some releases do not tell of their clipping
            gaps[(old == 0) | (new == 0)] = 0
        return gaps

    def differs(self, field: str) -> NDArray[np.bool_]:
        """For each step, whether that field is other on any rank."""
        return self._by_step(self._old[field] != self._new[field]) > 0

    @cached_property
    def unequal(self) -> NDArray[np.bool_]:
        """The steps in which any bit differs."""
        least = np.full(len(Measure), _OF_OUR_NORMS)
        least[[Measure.TRAINED, Measure.LOSS, Measure.RATE]] = 0
        return (self.table > least).any(axis=1) | (self.differs("checksum") & (not self._atol))

    @property
    def are_identical(self) -> bool:
        return self.is_whole and not self.unequal.any()

    @property
    def draws_others(self) -> bool:
        """Whether the sides' random kernels give other numbers from one seed, in the job's own types."""
        return self._kernels_differ("draws") or (self.nudge > _FLOAT32 and self.draws_others_coarsely)

    @property
    def draws_others_coarsely(self) -> bool:
        """The same in float16 and bfloat16, in which a job may draw though it computes in neither."""
        return self._kernels_differ("coarse_draws")

    def _kernels_differ(self, field: str) -> bool:
        return not np.allclose(self._old[field], self._new[field], rtol=1e-6)

    @property
    def repeats_draws(self) -> bool:
        """Whether the target's steps or ranks share a random state where the old side's do not."""
        return len(set(self._new["random_state"])) < len(set(self._old["random_state"]))

    @property
    def draws_unseen(self) -> bool:
        """Whether its steps may draw random numbers with kernels that were not compared."""
        states = (self._old["random_state"][self._ranks == rank] for rank in set(self._ranks))
        return bool(self._old["hidden_draws"].any()) and any(
            len(set(each)) > 1 or len(each) == 1 for each in states
        )

    @property
    def nudge(self) -> float:
        """As large as the rounding of the coarsest type in which the old side computes."""
        return float(np.clip(self._old["precision"].max(initial=0), _FLOAT32, _BFLOAT16))

    @cached_property
    def floor(self) -> Numbers:
        """For each Measure, the difference that one rounding can make, whatever the job."""
        of_the_loss, of_weights = (
            self._old[name].max(initial=0) for name in ("loss_precision", "weight_precision")
        )
        return _one_rounding(self.nudge, of_the_loss, of_weights)

    @property
    def are_in_the_last_digits(self) -> bool:
        """Whether they stay within one rounding of float32, in whichever type the job computes."""
        return bool((self.table <= _one_rounding()).all())

    def reach_of(self, others: Iterable["Gaps"]) -> Numbers:
        """Make a table of how far any of those other runs has got from the old side by each step."""
        reach = np.zeros_like(self.table)
        for other in (each for each in others if len(each.steps)):
            so_far = np.maximum.accumulate(other.table)
            at = np.searchsorted(other.steps, self.steps).clip(max=len(so_far) - 1)
            # One that was disturbed too late to show in a step speaks for it with its next.
            at = (at + ~np.maximum.accumulate(other.unequal)[at]).clip(max=len(so_far) - 1)
            reach = np.maximum(reach, so_far[at])
        return reach

    def widest(self, at: int, measure: Measure) -> Widest:
        found = []
        for field in _FIELDS[measure]:
            gaps = np.where((self._step_of_row == at)[:, None], self._relative(field), -1)
            row, column = map(int, np.unravel_index(gaps.argmax(), gaps.shape))
            old, new = (float(side[row, column]) for side in self._values(field))
            place = int(self._ranks[row]), field, column, int(self._old["trained"][row])
            found.append((gaps[row, column], Widest(old, new, *place)))
        return next(each for gap, each in found if gap >= max(gap for gap, _ in found) / 2)


def _one_rounding(coarsest: float = 0.0, of_the_loss: float = 0.0, of_weights: float = 0.0) -> Numbers:
    rounding = max(_LEAST, coarsest)
    floors = {
        Measure.TRAINED: 0,
        Measure.WEIGHTS: max(_LEAST, of_weights / 8),
        Measure.LOSS: max(rounding, 2 * of_the_loss),
        Measure.GRADIENTS: rounding,
        Measure.PARTS: 4 * rounding,
        Measure.RATE: 1e-6,
        Measure.UPDATE: max(1e-3, rounding),  # Adam's correction is off by 1e-4 if it is in float32
    }
    return np.array([floors[each] for each in Measure])
