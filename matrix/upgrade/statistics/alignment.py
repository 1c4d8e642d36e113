"""Which value of one attempt stands against which of another."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from matrix.core.observation import NO_STEP
from matrix.store.series import Curve, Numbers, Steps

Attempts = Sequence[Sequence[Curve]]


@dataclass(frozen=True)
class Table:
    """A row for each attempt, and a column for each value that all of them have, in the order of time."""

    values: Numbers
    steps: Steps
    positions: Steps  # in the rank's own series
    ranks: Steps

    def where(self, column: int) -> str:
        rank = f" on rank {self.ranks[column]}" if self.ranks.min() != self.ranks.max() else ""
        counted = " of those printed" if self.steps[column] == NO_STEP else ""
        return f"step {self.step(column)}{counted}{rank}"

    def step(self, column: int) -> int:
        return int(self.positions[column] + 1 if self.steps[column] == NO_STEP else self.steps[column])

    def only(self, columns: Steps) -> "Table":
        return Table(
            self.values[:, columns], self.steps[columns], self.positions[columns], self.ranks[columns]
        )


def align(attempts: Attempts) -> Table:
    """Line up the attempts' values. Each attempt has a curve for each rank that had any."""
    tables = [_of_one_rank(curves) for curves in by_rank(attempts)]
    whole = Table(*(np.hstack([getattr(each, name) for each in tables]) for name in vars(tables[0])))
    return whole.only(np.argsort(whole.positions, kind="stable")) if len(tables) > 1 else whole


def by_rank(attempts: Attempts) -> list[list[Curve]]:
    shared = set.intersection(*({curve.rank for curve in curves} for curves in attempts))
    if not shared:
        return [[curves[0] for curves in attempts]]
    return [
        [curve for curves in attempts for curve in curves if curve.rank == rank] for rank in sorted(shared)
    ]


def have_the_same_steps(curves: Sequence[Curve]) -> bool:
    return all(np.array_equal(curve.steps, curves[0].steps) for curve in curves)


def has_false_steps(attempts: Attempts) -> bool:
    """Numbers that go up and down, and differ between attempts of one length, count nothing."""
    return any(
        not curves[0].from_a_bar
        and len({len(curve.steps) for curve in curves}) == 1
        and not have_the_same_steps(curves)
        and len({_pass_numbers(curve.steps).tobytes() for curve in curves}) > 1
        for curves in by_rank(attempts)
    )


def without_steps(curve: Curve) -> Curve:
    return replace(curve, steps=np.full_like(curve.steps, NO_STEP))


def _pass_numbers(steps: Steps) -> Steps:
    """How often the count has started again, as it may in each epoch."""
    return np.cumsum(np.diff(steps, prepend=steps[0]) < 0)


def ends_of_passes(curve: Curve) -> Steps:
    ends: Steps = curve.steps[np.append(np.diff(curve.steps) < 0, True)]
    return ends


def shows_every_value(bar: Curve) -> bool:
    return len(bar.values) >= int(ends_of_passes(bar).sum())


def changes(bar: Curve) -> Curve:
    """Without the drawings that only repeat a value."""
    return _keep(bar, _begins_a_run(bar.values))


def _of_one_rank(curves: Sequence[Curve]) -> Table:
    return _of_bars(curves) if any(curve.from_a_bar for curve in curves) else _of_steps(curves, _occurrence)


def _of_steps(curves: Sequence[Curve], tell_apart: Callable[[Steps], Steps]) -> Table:
    first = curves[0]
    if have_the_same_steps(curves):
        return _table(first, [curve.values for curve in curves], np.arange(len(first.steps)))
    known = np.unique(np.hstack([curve.steps for curve in curves]))
    keys = [(np.searchsorted(known, curve.steps) << 32) + tell_apart(curve.steps) for curve in curves]
    shared = functools.reduce(np.intersect1d, keys)
    picks = [np.intersect1d(shared, each, assume_unique=True, return_indices=True)[2] for each in keys]
    order = np.argsort(picks[0])
    rows = [curve.values[pick[order]] for curve, pick in zip(curves, picks, strict=True)]
    return _table(first, rows, picks[0][order])


def _table(first: Curve, rows: Sequence[Numbers], positions: Steps) -> Table:
    return Table(np.vstack(rows), first.steps[positions], positions, np.full(len(positions), first.rank))


def _occurrence(steps: Steps) -> Steps:
    """How often each step has come before, as in earlier epochs."""
    order = np.argsort(steps, kind="stable")
    found = np.empty_like(order)
    found[order] = np.arange(len(steps)) - np.searchsorted(steps[order], steps[order])
    return found


def _of_bars(curves: Sequence[Curve]) -> Table:
    """Line up progress bars, which the clock redraws, so that attempts show a value more or less often.

    Either it shows every new value, though its count may lag. Or it shows only some, under the right count.
    """
    shown = [changes(curve) for curve in curves]
    if len({len(each.values) for each in shown}) == 1:
        are_equal = all(each.values.tobytes() == shown[0].values.tobytes() for each in shown)
        lags = any(not _begins_a_run(each.steps).all() for each in shown)
        if (lags or not have_the_same_steps(shown)) and (are_equal or all(map(shows_every_value, curves))):
            shown = [without_steps(each) for each in shown]
        if have_the_same_steps(shown):
            return _of_steps(shown, _pass_numbers)
    # Whether the first or the last value under a count is its own depends on how the job drives the bar.
    firsts = [_keep(curve, _begins_a_run(curve.steps)) for curve in curves]
    lasts = [last_under_each_count(curve) for curve in curves]
    tables = (_of_steps(each, _pass_numbers) for each in (firsts, lasts))
    return min(tables, key=lambda table: np.sum(table.values != table.values[0]))


def last_under_each_count(curve: Curve) -> Curve:
    return _keep(curve, _begins_a_run(curve.steps[::-1])[::-1])


def _begins_a_run(items: Steps | Numbers) -> NDArray[np.bool_]:
    bits = np.ascontiguousarray(items).view(np.int64)  # so that NaN equals NaN
    return np.insert(bits[1:] != bits[:-1], 0, True)


def _keep(curve: Curve, kept: NDArray[np.bool_]) -> Curve:
    return Curve(curve.rank, curve.steps[kept], curve.values[kept])
