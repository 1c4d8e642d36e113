"""Whether a metric is the same on two sides, given how much it varies by itself."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from matrix.core.observation import NO_STEP
from matrix.core.text import counted
from matrix.store.decisions import Decision
from matrix.store.results import MetricInfo
from matrix.store.series import Curve, Numbers
from matrix.upgrade.statistics import intervals
from matrix.upgrade.statistics.alignment import align, by_rank, have_the_same_steps

RTOL = 1e-5
_ATOL_OF_THE_MEDIAN = 1e-6
_COARSEST_ROUNDING = 0.01  # of the largest value: 0.5 against 0.6 is not put down to rounding
_ATTEMPTS_TO_CONFIRM, _MOST_ATTEMPTS = 3, 10  # on each side
_PARTS = 4
_SURE, _LIKELY = 0.999, 0.95
_MARGIN = 0.05
Attempts = Sequence[Sequence[Curve]]


@dataclass(frozen=True)
class Judgement:
    effect: Decision
    summary: str
    step: int | None = None
    attempts_up_to: int = 0  # on each side, before it can be relied on
    position: int | None = None  # of that step among the values, from 1


@dataclass(frozen=True)
class Names:
    """What to call the side that sets the standard, and the other."""

    old: str = "the old side"
    new: str = "the target"


def compare(old: Attempts, new: Attempts, metric: MetricInfo, names: Names) -> Judgement:
    """Judge a metric from the attempts of both sides, each of which has at least one curve."""
    with np.errstate(all="ignore"):
        return _Comparison(old, new, metric, names).judgement()


class _Comparison:
    def __init__(self, old: Attempts, new: Attempts, metric: MetricInfo, names: Names) -> None:
        self._attempts, self._metric, self._names = (old, new), metric, names
        self._fewest = min(len(old), len(new))

    def judgement(self) -> Judgement:
        old, new = self._attempts
        if found := self._not_finite():
            return found
        table = align([*old, *new])
        self._table = table = table.only(np.flatnonzero(np.isfinite(table.values[: len(old)]).all(axis=0)))
        if not len(table.steps):
            return self._other_steps() or Judgement("incomplete", "the attempts have no step in common")
        self._old, self._new = table.values[: len(old)], table.values[len(old) :]
        self._rounding = self._printed_unit()
        is_seeded = not any(self._beyond(self._old[0], row).any() for row in self._old[1:])
        # Attempts of one number may have read one checkpoint, so each is held against its counterpart.
        beyond = [self._beyond(self._old[min(at, len(old) - 1)], row) for at, row in enumerate(self._new)]
        if not any(each.any() for each in beyond):
            return self._other_steps() or self._the_same()
        return self._drift(beyond) if is_seeded else self._through_noise()

    def _not_finite(self) -> Judgement | None:
        old, new = ([curve for curves in side for curve in curves] for side in self._attempts)
        if ends := [curve.values[-1] for curve in old if not np.isfinite(curve.values[-1])]:
            return Judgement(
                "incomplete",
                f"it ends as {ends[0]} on {self._names.old}, which leaves nothing to compare with",
            )
        # A loss scaler may skip a few steps on both sides. Then only a bad end is news.
        was_finite = all(np.isfinite(curve.values).all() for curve in old)
        for curve in new:
            bad = np.flatnonzero(~np.isfinite(curve.values))
            if len(bad) and (was_finite or bad[-1] == len(curve.values) - 1):
                beginnings = bad[np.insert(np.diff(bad) > 1, 0, True)]
                at = int(beginnings[0 if was_finite else -1])
                step = int(at + 1 if curve.steps[at] == NO_STEP else curve.steps[at])
                summary = f"it is {curve.values[at]} at step {step} on {self._names.new} alone"
                return Judgement("no-go", summary, step, _ATTEMPTS_TO_CONFIRM, at + 1)
        return None

    def _other_steps(self) -> Judgement | None:
        """Find steps that differ, as when a job ends early, or starts again where it should have resumed."""
        count = len(self._attempts[0])
        for curves in by_rank([*self._attempts[0], *self._attempts[1]]):
            old, new = curves[:count], curves[count:]
            if (
                old[0].from_a_bar
                or not have_the_same_steps(old)
                or any(have_the_same_steps([old[0], each]) for each in new)
            ):
                continue
            was, now = old[0].steps, new[0].steps
            length = min(len(was), len(now))
            at = int(np.argmax(np.append(was[:length] != now[:length], True)))
            label = (was if at < len(was) else now)[at]
            step = int(at + 1 if label == NO_STEP else label)
            summary = (
                f"the sides print other steps from step {step} on: "
                f"{counted(len(now), 'value')} on {self._names.new}, "
                f"against {len(was):,} on {self._names.old}"
            )
            return self._unless_unrepeated(Judgement("no-go", summary, step, _ATTEMPTS_TO_CONFIRM, at + 1))
        return None

    def _allowed(self, standard: Numbers) -> Numbers:
        rtol, atol = self._metric.rtol, self._metric.atol
        atol = _ATOL_OF_THE_MEDIAN * float(np.median(np.abs(standard))) if atol is None else atol
        return atol + (RTOL if rtol is None else rtol) * np.abs(standard)

    def _beyond(self, standard: Numbers, row: Numbers) -> NDArray[np.bool_]:
        gap, allowed = np.abs(row - standard), self._allowed(standard)
        beyond = ~(gap <= allowed)
        # The least difference can tip the last printed digit, though not at most of the steps.
        tipped = beyond & (gap <= 1.001 * self._rounding)
        return beyond & ~tipped if tipped.sum() <= max(1, len(row) // 2) else beyond

    def _printed_unit(self) -> Numbers:
        """What the last printed digit is worth, whether the job fixes its decimals or its digits."""
        row = np.abs(self._old[0])
        sample = self._table.values[:, :: max(1, len(row) // 1000)].ravel()
        sample = np.abs(sample[np.isfinite(sample) & (sample != 0)])
        is_given = (self._metric.rtol, self._metric.atol) != (None, None)
        if is_given or not (decimals := _decimals(sample)):  # a count must be exact
            return np.zeros(len(row))
        digits = _decimals(sample / 10 ** np.floor(np.log10(sample)))
        unit: Numbers = np.maximum(10.0**-decimals, 10 ** (np.floor(np.log10(row)) - digits))
        return np.where(unit <= _COARSEST_ROUNDING * row.max(), unit, 0)

    def _the_same(self) -> Judgement:
        largest, values = (
            float(np.max(np.abs(self._new[0] - self._old[0]))),
            counted(len(self._old[0]), "value"),
        )
        return Judgement(
            "go", f"{values} agree to within {largest:.2g}" if largest else f"identical, in {values}"
        )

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
        wanted = _ATTEMPTS_TO_CONFIRM if is_steady else _MOST_ATTEMPTS
        return self._unless_unrepeated(self._no_go_at(first, summary, wanted))

    def _unless_unrepeated(self, found: Judgement) -> Judgement:
        if (count := len(self._attempts[0])) > 1:
            summary = f"{found.summary}. {count} attempts on {self._names.old} agree with each other"
            return replace(found, summary=summary)
        summary = f"{found.summary}. One attempt cannot tell that from the job's own noise: give --repeat 3"
        return replace(found, effect="incomplete", summary=summary)

    def _through_noise(self) -> Judgement:
        """Compare each attempt's mean of each part, since the steps of one attempt are not independent."""
        usable = np.flatnonzero(np.isfinite(self._new).all(axis=0))
        scale = float(np.mean(np.abs(self._old)))
        is_given = (self._metric.rtol, self._metric.atol) != (None, None)
        reach, is_close = 0.0, len(usable) > 0
        for part in np.array_split(usable, min(_PARTS, len(usable))) if len(usable) else ():
            was, now = (side[:, part].mean(axis=1).tolist() for side in (self._old, self._new))
            allowed = float(np.mean(self._allowed(self._old.mean(axis=0))[part]))
            sure = intervals.difference(was, now, _SURE)
            if sure.low > allowed or sure.high < -allowed:
                return self._shift(part, sure.value)
            likely = intervals.difference(was, now, _LIKELY)
            reach = max(reach, -likely.low, likely.high)
            is_close &= max(-likely.low, likely.high) <= (allowed if is_given else _MARGIN * scale)
        deviation = np.mean(np.std(self._old, axis=0, ddof=1)) / scale
        spread = f"it varies by {deviation:.2%} between attempts on {self._names.old}"
        if is_close:
            return Judgement("go", f"{spread}, and the means of the two sides are within {reach / scale:.2%}")
        hidden = f"a change of {reach / scale:.1%}" if np.isfinite(reach) else "any change"
        summary = (
            f"too noisy to judge: {spread}, which could hide {hidden}. "
            "Seed the job (torch.manual_seed, and its data's order), or give --rtol to accept that much"
        )
        return Judgement("incomplete", summary, attempts_up_to=_MOST_ATTEMPTS)

    def _shift(self, part: NDArray[np.intp], shift: float) -> Judgement:
        old, new = self._old[:, part], self._new[:, part]
        apart = new.min(axis=0) > old.max(axis=0) if shift > 0 else new.max(axis=0) < old.min(axis=0)
        # One step stands apart by chance now and then. The change begins where they start to add up.
        first = int(part[np.argmax(np.cumsum((apart - 0.5)[::-1])[::-1])])
        was, now = self._old[:, first].mean(), self._new[:, first].mean()
        summary = (
            f"it leaves the job's own noise at {self._table.where(first)}: "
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


def _decimals(values: Numbers) -> int:
    return next((n for n in range(15) if np.allclose(np.round(values, n), values, rtol=1e-13, atol=0)), 15)
