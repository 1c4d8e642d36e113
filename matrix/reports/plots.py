"""Where the HTML page's lines, ticks and bars go. `page/numbers.html` draws them."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from matrix.core.verdicts import Decision
from matrix.reports.numbers import row_name
from matrix.store.decisions import SEVERITY, Cost, Line, Qualification, SeriesComparison
from matrix.upgrade.costs import CATALOGUE

WIDTH, LEFT, RIGHT, TOP, BELOW = 560, 84, 16, 10, 24
_MAX_FIGURES, UNFOLDED = 24, 4
_FEW_POINTS = 40  # up to here, each gets a dot
_LARGEST = 1e300  # so that the difference of two values is finite


@dataclass(frozen=True)
class Stroke:
    side: str
    path: Markup
    dots: Markup


@dataclass(frozen=True)
class Plot:
    title: str
    height: int
    strokes: list[Stroke]
    across: list[tuple[float, str]]  # ticks, each with its place
    down: list[tuple[float, str]]
    mark: tuple[float, str] | None


@dataclass(frozen=True)
class Figure:
    title: str
    row: str
    effect: Decision
    caption: str
    plots: list[Plot]


def figures_of(qualification: Qualification) -> tuple[list[Figure], int]:
    """The worst first, and how many had no room."""
    found: list[SeriesComparison | Cost] = [*qualification.series]
    found += [cost for cost in qualification.costs if cost.memory]
    found.sort(
        key=lambda each: (-SEVERITY[each.effect], each.stage == "read")
    )  # it begins before a checkpoint
    drawn = [
        _of_memory(e) if isinstance(e, Cost) else _of_series(e, qualification) for e in found[:_MAX_FIGURES]
    ]
    return drawn, len(found) - len(drawn)


def _of_series(series: SeriesComparison, qualification: Qualification) -> Figure:
    lines = [*(("old", line) for line in series.from_), *(("new", line) for line in series.to)]
    by_step = all(line.are_steps for _, line in lines)
    at = series.step if by_step else series.position
    mark = None if at is None else (at, f"step {series.step}")
    title = f"{series.metric} by {'step' if by_step else 'order of printing'}, on the first rank"
    plots = [_plot(title, lines, 200, mark)]
    if series.gap and any(series.gap.values):
        plots.append(_of_the_gap(series, series.gap, qualification, mark))
    return Figure(series.label, row_name(series), series.effect, series.summary, [*filter(None, plots)])


def _of_the_gap(
    series: SeriesComparison, gap: Line, qualification: Qualification, mark: tuple[int, str] | None
) -> Plot | None:
    """Subtract as the summary does, which for the way back measures the old side by the target."""
    subject, control = qualification.to, qualification.from_
    if series.going_back:
        subject, control = control, subject
        gap = gap.model_copy(update={"values": [value and -value for value in gap.values]})
    widest, step = max(
        ((value or 0, step) for value, step in zip(gap.values, gap.steps, strict=True)),
        key=lambda p: abs(p[0]),
    )
    at = f"{'step' if gap.are_steps else 'value'} {step}"
    title = f"torch {subject} minus torch {control}: widest at {at}, with {widest:+.2g}"
    return _plot(title, [("gap", gap)], 130, mark, around_zero=True)


def _of_memory(cost: Cost) -> Figure:
    lines = [
        (side, Line(steps=_percentages(len(sizes)), values=[size / 2**20 for size in sizes], are_steps=False))
        for side, sizes in zip(("old", "new"), cost.memory or (), strict=True)
    ]
    plot = _plot("MB of one rank, by percent of the run", lines, 200, None)
    caption = "It grows with every step on the target." if cost.leak else "No leak was found."
    caption = "It varies too much to be judged." if cost.effect == "incomplete" else caption
    return Figure(
        cost.label.removeprefix("peak "), row_name(cost), cost.effect, caption, [plot] if plot else []
    )


def _percentages(count: int) -> list[int]:
    return [round(100 * (part + 0.5) / count) for part in range(count)]


def _plot(
    title: str,
    lines: Sequence[tuple[str, Line]],
    height: int,
    mark: tuple[int, str] | None,
    around_zero: bool = False,
) -> Plot | None:
    values = [value for _, line in lines for value in line.values if value is not None]
    if not values:
        return None
    steps = [step for _, line in lines for step in line.steps] + ([mark[0]] if mark else [])
    x, across = _axis(steps, LEFT, WIDTH - RIGHT, 6, whole=True)
    y, down = _axis([*values, 0] if around_zero else values, height - BELOW, TOP, 4 if height > 150 else 3)
    strokes = []
    for side, line in lines:
        points = zip(line.steps, line.values, strict=True)
        runs = [
            [f"{x(step)} {y(value or 0)}" for step, value in run]
            for is_finite, run in itertools.groupby(points, lambda point: point[1] is not None)
            if is_finite
        ]
        dotted = (point for run in runs if len(run) == 1 or len(line.steps) <= _FEW_POINTS for point in run)
        path, dots = "".join(f"M{'L'.join(run)}" for run in runs), "".join(f"M{point}h0" for point in dotted)
        strokes.append(Stroke(side, Markup(path), Markup(dots)))
    return Plot(title, height, strokes, across, down, mark and (x(mark[0]), mark[1]))


def _axis(
    values: Sequence[float], start: float, end: float, count: int, whole: bool = False
) -> tuple[Callable[[float], float], list[tuple[float, str]]]:
    """How a value becomes a place, and ticks at round values."""
    low, high = (min(max(each, -_LARGEST), _LARGEST) for each in (min(values), max(values)))
    if high - low <= 1e-12 * abs(high) + 1e-300:
        margin = abs(high) / 10 if abs(high) > 1 / _LARGEST and not whole else 1
        low, high = low - margin, high + margin

    rough = max((high - low) / count, whole)
    power = math.floor(math.log10(rough))
    stride = next(each * 10.0**power for each in (1, 2, 5, 10) if each * 10.0**power >= rough * 0.8)
    # An axis of values ends at ticks, so that it always has two to give it a scale.
    first, last = (math.ceil, math.floor) if whole else (math.floor, math.ceil)
    ticks = [stride * each for each in range(first(low / stride), last(high / stride) + 1)]
    low, high = min([low, *ticks]), max([high, *ticks])

    def place(value: float) -> float:
        return round(start + (end - start) * ((min(max(value, low), high) - low) / (high - low)), 1)

    digits = max(1, math.floor(math.log10(max(abs(low), abs(high)))) - power + 1)
    return place, [(place(tick), f"{tick:,.0f}" if whole else f"{tick:.{max(digits, 4)}g}") for tick in ticks]


def costs_by_row(qualification: Qualification) -> dict[str, list[Cost]]:
    rows: dict[str, list[Cost]] = {}
    for cost in sorted(qualification.costs, key=lambda cost: (-SEVERITY[cost.effect], not cost.changed)):
        if cost.scenario != CATALOGUE and (row_name(cost) in rows or len(rows) < _MAX_FIGURES):
            rows.setdefault(row_name(cost), []).append(cost)
    return rows
