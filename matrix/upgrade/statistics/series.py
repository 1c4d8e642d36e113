"""Whether a metric is the same on two sides, given how much it varies by itself."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from matrix.core.observation import NO_STEP
from matrix.core.text import counted
from matrix.core.verdicts import Decision
from matrix.store.results import MetricInfo
from matrix.store.series import Numbers
from matrix.upgrade.statistics import noise, other_steps
from matrix.upgrade.statistics.alignment import Attempts as Attempts
from matrix.upgrade.statistics.alignment import align, has_false_steps, without_steps
from matrix.upgrade.statistics.digits import Digits

RTOL, MARGIN = 1e-5, 0.05
_ATOL_OF_THE_MEDIAN = 1e-6
ATTEMPTS_TO_CONFIRM, _ATTEMPTS_FOR_A_VARYING_LENGTH, MOST_ATTEMPTS = 3, 5, 10  # on each side
TIMES_A_NUDGE = 6  # a difference is rounding up to so many times what a nudge does
_SKIPPED_BY_A_SCALER = 3  # beyond twice the old side's


@dataclass(frozen=True)
class Judgement:
    effect: Decision
    summary: str
    step: int | None = None
    attempts_up_to: int = 0  # on each side, before it can be relied on
    position: int | None = None  # of that step among the values, from 1
    is_drift: bool = True  # False: it is about NaN, or about which steps there are
    is_of_steps: bool = False

    @property
    def is_of_values(self) -> bool:
        """Whether it names a step at which the target's value is not the old side's."""
        return self.step is not None and not self.is_of_steps and (self.is_drift or self.effect == "no-go")


NOTHING_IN_COMMON = Judgement("incomplete", "the attempts have no step in common", is_drift=False)


@dataclass(frozen=True)
class Names:
    """What to call the side that sets the standard, and the other."""

    old: str = "the old side"
    new: str = "the target"


class Rounding(NamedTuple):
    """What is known of the size of a job's rounding."""

    share: float  # a relative difference that is rounding in any case
    nudged: Attempts  # runs of the old side with a rounding-sized nudge; so it repeats itself


NO_ROUNDING = Rounding(0.0, ())


def compare(
    old: Attempts,
    new: Attempts,
    metric: MetricInfo,
    names: Names,
    rounding: Rounding = NO_ROUNDING,
    margin: float = MARGIN,
) -> Judgement:
    """Judge a metric. NaN and other steps come before drift, which a waiver may accept."""
    return judgements(old, new, metric, names, rounding, margin)[0]


def judgements(
    old: Attempts,
    new: Attempts,
    metric: MetricInfo,
    names: Names,
    rounding: Rounding = NO_ROUNDING,
    margin: float = MARGIN,
) -> list[Judgement]:
    """One, or where the steps differ, that and then what the shared steps show.

    An attempt has a curve for each rank that had values. `margin` is how close the means of a noisy series
    must surely be for go.
    """
    if all(old) and has_false_steps(old):
        old, new = ([[*map(without_steps, curves)] for curves in side] for side in (old, new))
    with np.errstate(all="ignore"):
        return _Comparison(old, new, metric, names, rounding, margin).judgements()


class _Comparison:
    def __init__(
        self,
        old: Attempts,
        new: Attempts,
        metric: MetricInfo,
        names: Names,
        rounding: Rounding,
        margin: float,
    ) -> None:
        self._attempts, self._metric, self._names, self._rounding = (old, new), metric, names, rounding
        self._fewest = min(len(old), len(new))
        self._is_given = (metric.rtol, metric.atol) != (None, None)
        self._margin = 0.0 if self._is_given else margin
        self._to_confirm = 0 if rounding.nudged else ATTEMPTS_TO_CONFIRM

    def judgements(self) -> list[Judgement]:
        if found := self._not_finite():
            return [found]
        return [*filter(None, [self._other_steps()]), self._values()]

    def _values(self) -> Judgement:
        old, new = self._attempts
        if found := self._bad_end_of_the_old_side():
            return found
        if not all([*old, *new]):
            return NOTHING_IN_COMMON
        table = align([*old, *new])
        self._table = table = table.only(np.flatnonzero(np.isfinite(table.values[: len(old)]).all(axis=0)))
        if not len(table.steps):
            return NOTHING_IN_COMMON
        self._old, self._new = table.values[: len(old)], table.values[len(old) :]
        self._digits, self._nudge = Digits(table.values, old[0][0].is_exact), self._effect_of_the_nudge()
        # Attempts of one number may have read one checkpoint, so each is held against its counterpart.
        pairs = [(self._old[min(at, len(old) - 1)], row) for at, row in enumerate(self._new)]
        beyond, tipped = zip(*(self._beyond(*pair) for pair in pairs), strict=True)
        is_coarse = any(map(self._digits.could_hide_a_change, tipped))
        if not (is_coarse or any(each.any() for each in beyond)):
            return self._the_same()
        within_old = [self._beyond(self._old[0], row) for row in self._old[1:]]
        if any(far.any() or self._digits.could_hide_a_change(near) for far, near in within_old):
            return self._through_noise()
        return self._drift(list(beyond)) if any(each.any() for each in beyond) else self._too_coarse(tipped)

    def _bad_end_of_the_old_side(self) -> Judgement | None:
        old, new = (
            [curve.values[-1] for curves in side for curve in curves if not np.isfinite(curve.values[-1])]
            for side in self._attempts
        )
        if not old:
            return None
        summary = f"it ends as {old[0]} on {self._names.old}, which leaves nothing to compare with"
        return Judgement("incomplete", summary, is_drift=not new)

    def _not_finite(self) -> Judgement | None:
        old, new = ([curve for curves in side for curve in curves] for side in self._attempts)
        ends_well = all(np.isfinite(curve.values[-1]) for curve in old)
        # A loss scaler may skip a few steps on both sides. Then only a bad end, or many more, is news.
        skipped = max((int((~np.isfinite(curve.values)).sum()) for curve in old), default=0)
        for curve in new:
            bad = np.flatnonzero(~np.isfinite(curve.values))
            ends_badly = ends_well and not np.isfinite(curve.values[-1])
            are_many = not (skipped and curve.from_a_bar) and len(bad) > 2 * skipped + _SKIPPED_BY_A_SCALER
            if len(bad) and (not skipped or ends_badly or are_many):
                beginnings = bad[np.insert(np.diff(bad) > 1, 0, True)]
                at = int(beginnings[-1 if skipped else 0])
                step = int(at + 1 if curve.steps[at] == NO_STEP else curve.steps[at])
                summary = f"it is {curve.values[at]} at step {step} on {self._names.new} alone"
                return Judgement("no-go", summary, step, self._to_confirm, at + 1, is_drift=False)
        return None

    def _other_steps(self) -> Judgement | None:
        old, new = self._attempts
        if not (other := other_steps.find(old, new)):
            return None
        summary = (
            f"the sides have other steps from step {other.step} on: "
            f"{other.new} on {self._names.new}, against {other.old} on {self._names.old}"
        )
        found = Judgement(
            "no-go", summary, other.step, self._to_confirm, other.position, is_drift=False, is_of_steps=True
        )
        if other.attempts < len(new) or not (other.old_repeats or len(old) >= _ATTEMPTS_FOR_A_VARYING_LENGTH):
            summary += f", in {other.attempts} of {counted(len(new), 'attempt')}"
            return replace(found, effect="incomplete", summary=summary, attempts_up_to=MOST_ATTEMPTS)
        return self._unless_unrepeated(found) if other.old_repeats else found

    def _effect_of_the_nudge(self) -> Numbers:
        """For each column, the furthest that a nudged run has strayed on any rank by the next position."""
        first = self._attempts[0][0]
        furthest = np.zeros(max(len(curve.values) for curve in first) + 1)
        for run in () if self._is_given else filter(None, self._rounding.nudged):
            table = align([first, run])
            gaps = np.nan_to_num(np.abs(table.values[1] - table.values[0]), posinf=0)
            np.maximum.at(furthest, table.positions, gaps)
        return np.maximum.accumulate(furthest)[self._table.positions + 1]

    def _allowed(self, standard: Numbers) -> Numbers:
        rtol, atol = self._metric.rtol, self._metric.atol
        atol = _ATOL_OF_THE_MEDIAN * float(np.median(np.abs(standard))) if atol is None else atol
        rtol = max(RTOL, self._rounding.share) if rtol is None else rtol
        return np.maximum(atol + rtol * np.abs(standard), TIMES_A_NUDGE * self._nudge)

    def _beyond(self, standard: Numbers, row: Numbers) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Which values differ, and which would but for being only a last printed digit apart."""
        gap = np.abs(row - standard)
        beyond = ~(gap <= self._allowed(standard))
        tipped = self._digits.tipped(np.where(beyond, gap, 0)) & (not self._is_given)
        return beyond & ~tipped, tipped

    def _the_same(self) -> Judgement:
        largest = float(np.max(np.abs(self._new[0] - self._old[0])))
        values, digits = counted(len(self._old[0]), "value"), self._digits.in_words()
        if largest:
            return Judgement("go", f"{values} agree to within {max(largest, self._digits.unit.max()):.2g}")
        return Judgement("go", f"equal {digits}, in {values}" if digits else f"identical, in {values}")

    def _too_coarse(self, tipped: tuple[NDArray[np.bool_], ...]) -> Judgement:
        at = int(np.argmax([each.sum() for each in tipped]))
        first = int(np.argmax(tipped[at]))
        summary = (
            f"too few digits to judge: the last one differs in {tipped[at].sum():,} of "
            f"{counted(len(tipped[at]), 'value')}, first at {self._table.where(first)}: "
            f"{self._against(self._new[at][first], self._old[0][first])}. Print more digits"
        )
        return Judgement("incomplete", summary, self._table.step(first))

    def _drift(self, beyond: list[NDArray[np.bool_]]) -> Judgement:
        differing = [at for at, each in enumerate(beyond) if each.any()]
        was, now, where = self._old[0], self._new[differing[0]], beyond[differing[0]]
        first, gaps = int(np.argmax(where)), np.abs(now - was)
        summary = f"it first differs at {self._table.where(first)}: {self._against(now[first], was[first])}"
        if where.sum() > 1:
            largest = int(np.argmax(np.where(where, np.nan_to_num(gaps, nan=np.inf), 0)))
            summary += f". {where.sum():,} of {len(where):,} values differ, "
            summary += f"by up to {gaps[largest]:.2g} at {self._table.where(largest)}"
        is_steady = len(differing) == len(beyond)
        summary += "" if is_steady else f", in {len(differing)} of {len(beyond)} attempts"
        found = self._no_go_at(first, summary, self._to_confirm if is_steady else MOST_ATTEMPTS)
        return self._unless_unrepeated(replace(found, is_drift=bool(np.isfinite(self._new).all())))

    def _unless_unrepeated(self, found: Judgement) -> Judgement:
        if self._rounding.nudged:
            return found
        if (count := len(self._attempts[0])) > 1:
            summary = f"{found.summary}. {count} attempts on {self._names.old} agree with each other"
            return replace(found, summary=summary)
        summary = f"{found.summary}. One attempt cannot tell that from the job's own noise: give --repeat 3"
        return replace(found, effect="incomplete", summary=summary)

    def _through_noise(self) -> Judgement:
        usable = np.flatnonzero(np.isfinite(self._new).all(axis=0))
        if not len(usable):
            return NOTHING_IN_COMMON
        old, new = self._old[:, usable], self._new[:, usable]
        rounding = self._allowed(self._old.mean(axis=0))[usable]
        departure, reach, is_close = noise.weigh(old, new, rounding, self._margin)
        if departure and departure.is_sure:
            return self._shift(usable[departure.columns])
        if departure and (departure.is_large or self._fewest < MOST_ATTEMPTS):
            found = self._shift(usable[departure.columns], "may leave")
            return replace(found, effect="incomplete", attempts_up_to=MOST_ATTEMPTS)
        scale = np.mean(np.abs(old))
        deviation = np.mean(np.std(old, axis=0, ddof=1)) / scale
        spread = f"it varies by {deviation:.2%} between attempts on {self._names.old}"
        if is_close:
            reach = max(reach, self._digits.unit.mean() / scale)
            return Judgement("go", f"{spread}, and the means of the two sides are within {reach:.2%}")
        hidden = f"a change of {reach:.1%}" if np.isfinite(reach) else "any change"
        summary = (
            f"too noisy to judge: {spread}, which could hide {hidden}. "
            "Seed the job (torch.manual_seed, and its data's order), or give --rtol to accept that much"
        )
        return Judgement("incomplete", summary, attempts_up_to=MOST_ATTEMPTS)

    def _shift(self, part: NDArray[np.intp], leaves: str = "leaves") -> Judgement:
        old, new = self._old[:, part], self._new[:, part]
        is_up = new.mean() > old.mean()
        apart = new.min(axis=0) > old.max(axis=0) if is_up else new.max(axis=0) < old.min(axis=0)
        # One step stands apart by chance now and then. The change begins where they start to add up.
        first = int(part[np.argmax(np.cumsum((apart - 0.5)[::-1])[::-1])])
        was, now = self._old[:, first].mean(), self._new[:, first].mean()
        summary = (
            f"it {leaves} the job's own noise at {self._table.where(first)}: "
            f"on average {self._against(now, was)}, over {self._fewest} attempts on each side"
        )
        return self._no_go_at(first, summary)

    def _against(self, now: float, was: float) -> str:
        percent = (now - was) / abs(was) * 100 if was else np.inf
        share = f", {percent:{'+.2g' if abs(percent) < 10 else '+,.0f'}}%" if np.isfinite(percent) else ""
        values = f"{now:.8g} on {self._names.new}, against {was:.8g} on {self._names.old}"
        return f"{values} ({now - was:+.2g}{share})"

    def _no_go_at(self, column: int, summary: str, wanted: int = 0) -> Judgement:
        position = int(self._table.positions[column]) + 1
        return Judgement("no-go", summary, self._table.step(column), wanted, position)
