"""Each metric of two cells to a finding, and to the lines that a report can draw."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from matrix.core.observation import NO_STEP
from matrix.spec.handoff import WRITER
from matrix.spec.numbers import OF_THE_TRAINING, TRAINING_LOSS
from matrix.store.decisions import SEVERITY, Line, SeriesComparison
from matrix.store.results import MetricInfo
from matrix.store.series import Curve, read_curves
from matrix.upgrade.pairs import CheckpointFlow, Pair, Stage
from matrix.upgrade.question import Answer, of_a_number
from matrix.upgrade.sides import Side
from matrix.upgrade.statistics import series
from matrix.upgrade.statistics.alignment import Attempts, have_the_same_steps, last_under_each_count
from matrix.upgrade.statistics.forms import by_form
from matrix.upgrade.statistics.series import MARGIN, NO_ROUNDING, Judgement, Names, Rounding

_BUCKETS = 300
_MAX_DRAWN = 3  # attempts on each side


class _Judged(NamedTuple):
    form: str | None
    old: Attempts
    new: Attempts
    judgements: list[Judgement]


def compare_printed_loss(
    pair: Pair, stage: Stage, before: Side, after: Side, metric: MetricInfo | None = None
) -> Iterator[Answer]:
    """For a job in which no hook saw a loss. `metric` holds the user's tolerances."""
    attempts = (*stage.control, *stage.subject)
    if any(each.metric == TRAINING_LOSS for attempt in attempts for each in attempt.series):
        metric = metric or MetricInfo()
        yield from compare_metric(pair, stage, TRAINING_LOSS, metric, before, after, opening="as printed, ")


def compare_metric(
    pair: Pair,
    stage: Stage,
    name: str,
    metric: MetricInfo,
    before: Side,
    after: Side,
    rounding: Rounding = NO_ROUNDING,
    margin: float = MARGIN,
    opening: str = "",
) -> Iterator[Answer]:
    """Yield a record of each form of line, and the findings that no other stands for."""
    control, subject = (after, before) if pair.goes_back else (before, after)
    names = Names(f"torch {control.label}", f"torch {subject.label}")
    old, new = (
        [read_curves(side.folder, attempt, name) for attempt in attempts]
        for side, attempts in ((control, stage.control), (subject, stage.subject))
    )
    if stage.name == "write" and all(each == [] for each in old + new):
        return  # it may do no more than save
    was, now = ([curves or [] for curves in side] for side in (old, new))
    if lacking := _lacking(old, new, name, metric, names):
        parts = [_Judged(None, was, now, [lacking])]
    else:
        parts = _by_form(was, now, metric, names, rounding, margin)
    found = []
    for part in parts:
        record = _record(pair, stage, name, part, opening)
        found += [(each, f"{record.label}: {opening}{each.summary}") for each in part.judgements]
        yield record
    # The training is watched unasked, so whoever accepts other work has accepted its other steps.
    yield from _findings(pair, stage, name, found, steps_are_work=name in OF_THE_TRAINING)


def _findings(
    pair: Pair, stage: Stage, name: str, found: list[tuple[Judgement, str]], steps_are_work: bool
) -> Iterator[Answer]:
    """The worst that each kind of waiver could accept, unless one that none can accept is as bad."""
    told, floor = set[tuple[bool, bool]](), -1
    found.sort(key=lambda each: (-SEVERITY[each[0].effect], each[0].is_drift, -each[0].attempts_up_to))
    for each, detail in found:
        kind = is_drift, is_of_work = each.is_drift, each.is_of_steps and steps_are_work
        if kind not in told and SEVERITY[each.effect] > floor and not (told and each.effect == "go"):
            told.add(kind)
            floor = floor if is_drift or is_of_work else SEVERITY[each.effect]
            finding = of_a_number(pair, name, each.effect, detail, each.attempts_up_to, each.step)
            finding = replace(finding, stage=stage.name, is_of_values=each.is_of_values)
            yield replace(finding, is_drift=is_drift, is_of_work=is_of_work)


def record_of(
    pair: Pair, stage: Stage, name: str, judgement: Judgement, old: Attempts, new: Attempts
) -> SeriesComparison:
    """Make the record of a series that was judged elsewhere."""
    return _record(pair, stage, name, _Judged(None, old, new, [judgement]), "")


def _record(pair: Pair, stage: Stage, name: str, part: _Judged, opening: str) -> SeriesComparison:
    judgement = max(part.judgements, key=lambda each: SEVERITY[each.effect])
    from_, to = (part.new, part.old) if pair.goes_back else (part.old, part.new)
    return SeriesComparison(
        **pair.place_keys,
        stage=stage.name,
        metric=name,
        context=context_of(pair, stage),
        form=part.form,
        effect=judgement.effect,
        summary=opening + judgement.summary,
        step=judgement.step,
        from_=_lines(from_),
        to=_lines(to),
        position=judgement.position,
        gap=_gap(from_[0], to[0]),
        going_back=pair.goes_back,
    )


def context_of(pair: Pair, stage: Stage) -> str | None:
    if pair.flow is CheckpointFlow.OWN:
        return "before the checkpoint" if stage.name == "write" else "resumed from each side's own checkpoint"
    return f"resumed from {pair.new.params[WRITER]}'s checkpoint" if stage.name else None


def _lacking(
    old: list[list[Curve] | None], new: list[list[Curve] | None], name: str, metric: MetricInfo, names: Names
) -> Judgement | None:
    if None in old + new:
        return Judgement("incomplete", "its values are not in the run folder")
    if unseen := [side for side, attempts in ((names.old, old), (names.new, new)) if not all(attempts)]:
        advice = "" if name in OF_THE_TRAINING else f". {metric.advice(name)}"
        is_lost = any(old) and not all(new)
        is_nan = any(not np.isfinite(curve.values[-1]) for curves in new for curve in curves or ())
        was_seen = any(any(side) for side in (old, new) if not all(side))
        summary = f"it was {'not always' if was_seen else 'never'} seen on {' or on '.join(unseen)}{advice}"
        return Judgement("incomplete", summary, is_drift=not (is_lost or is_nan), is_of_steps=is_lost)
    return None


def _by_form(
    old: Attempts, new: Attempts, metric: MetricInfo, names: Names, rounding: Rounding, margin: float
) -> list[_Judged]:
    parts = []
    for form, attempts in by_form([*old, *new, *rounding.nudged]).items():
        was, now = attempts[: len(old)], attempts[len(old) : len(old) + len(new)]
        nudged = rounding._replace(nudged=attempts[len(old) + len(new) :])
        parts.append(_Judged(form, was, now, series.judgements(was, now, metric, names, nudged, margin)))
    parts = [part for part in parts if not _says_nothing(part, part is parts[0])] or parts[:1]
    return parts if parts[1:] else [parts[0]._replace(form=None)]


def _says_nothing(part: _Judged, is_the_longest: bool) -> bool:
    """As a bar that the clock seldom drew, or the `best loss inf` with which a job begins."""
    if part.judgements == [series.NOTHING_IN_COMMON]:
        return not is_the_longest
    curves = [curve for attempt in (*part.old, *part.new) for curve in attempt]
    return all([*part.old, *part.new]) and all(np.isinf(curve.values).all() for curve in curves)


def _lines(attempts: Attempts) -> list[Line]:
    return [thinned(curves[0]) for curves in attempts[:_MAX_DRAWN] if curves]


def _gap(old: Sequence[Curve], new: Sequence[Curve]) -> Line | None:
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
