"""Each metric of two cells to a finding, and to the lines that a report can draw."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from matrix.core.observation import NO_STEP
from matrix.spec.handoff import WRITER
from matrix.store.decisions import Line, SeriesComparison
from matrix.store.results import MetricInfo
from matrix.store.series import Curve, read_curves
from matrix.upgrade.pairs import CheckpointFlow, Pair, Stage
from matrix.upgrade.question import Answer, of_a_number
from matrix.upgrade.sides import Side
from matrix.upgrade.statistics import series
from matrix.upgrade.statistics.alignment import have_the_same_steps, last_under_each_count
from matrix.upgrade.statistics.series import Judgement, Names

_BUCKETS = 300
_MAX_DRAWN = 3  # attempts on each side


def compare_metrics(pair: Pair, before: Side, after: Side) -> Iterator[Answer]:
    control, subject = (after, before) if pair.goes_back else (before, after)
    names = Names(f"torch {control.label}", f"torch {subject.label}")
    for stage in pair.stages:
        for name, metric in pair.about.metrics.items():
            curves = (
                [read_curves(side.folder, attempt, name) for attempt in attempts]
                for side, attempts in ((control, stage.control), (subject, stage.subject))
            )
            old, new = curves
            if stage.name == "write" and all(each == [] for each in old + new):
                continue  # it may do no more than save
            judgement = _judge(old, new, name, metric, names)
            context = _context(pair, stage)
            sides = (new, old) if pair.goes_back else (old, new)
            record = SeriesComparison(
                **pair.place_keys,
                stage=stage.name,
                metric=name,
                context=context,
                effect=judgement.effect,
                summary=judgement.summary,
                step=judgement.step,
                from_=_lines(sides[0]),
                to=_lines(sides[1]),
                position=judgement.position,
                gap=_gap(sides[0][0], sides[1][0]),
            )
            detail = f"{record.label}: {judgement.summary}"
            yield of_a_number(pair, name, judgement.effect, detail, judgement.attempts_up_to, judgement.step)
            yield record


def _context(pair: Pair, stage: Stage) -> str | None:
    if pair.flow is CheckpointFlow.OWN:
        return "before the checkpoint" if stage.name == "write" else "resumed from each side's own checkpoint"
    return f"resumed from {pair.new.params[WRITER]}'s checkpoint" if stage.name else None


def _judge(
    old: list[list[Curve] | None], new: list[list[Curve] | None], name: str, metric: MetricInfo, names: Names
) -> Judgement:
    if None in old + new:
        return Judgement("incomplete", "its values are not in the run folder")
    if unseen := [side for side, attempts in ((names.old, old), (names.new, new)) if not all(attempts)]:
        return Judgement(
            "incomplete", f"it was never seen on {' or on '.join(unseen)}. {metric.advice(name)}"
        )
    return series.compare([*filter(None, old)], [*filter(None, new)], metric, names)


def _lines(attempts: list[list[Curve] | None]) -> list[Line]:
    return [thinned(curves[0]) for curves in attempts[:_MAX_DRAWN] if curves]


def _gap(old: list[Curve] | None, new: list[Curve] | None) -> Line | None:
    if not (old and new and have_the_same_steps([old[0], new[0]])) or old[0].from_a_bar:
        return None
    with np.errstate(all="ignore"):
        return thinned(replace(new[0], values=new[0].values - old[0].values))


def thinned(curve: Curve) -> Line:
    """With the lowest and the highest value of each stretch, so that no spike is lost."""
    curve = last_under_each_count(curve) if curve.from_a_bar else curve
    steps, values = curve.steps, curve.values
    if (steps == NO_STEP).any() or (np.diff(steps) <= 0).any():
        steps = np.arange(1, len(steps) + 1)
    kept = np.arange(len(values))
    if len(values) > 2 * _BUCKETS:
        extremes = [
            part[pick(values[part])]
            for part in np.array_split(kept, _BUCKETS)
            for pick in (np.argmin, np.argmax)
        ]
        kept = np.unique([0, *extremes, len(values) - 1])
    shown = [float(value) if np.isfinite(value) else None for value in values[kept]]
    return Line(
        steps=steps[kept].tolist(),
        values=shown,
        are_steps=steps is curve.steps or bool((curve.steps == NO_STEP).all()),
    )
