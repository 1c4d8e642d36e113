"""Printed metrics, under what the watching has found out about the job's rounding and its random numbers."""

from collections.abc import Iterator
from dataclasses import replace

from matrix.store.decisions import ChangeKind
from matrix.store.results import CellResult, Trial
from matrix.store.series import read_curves
from matrix.upgrade.curves import compare_metric
from matrix.upgrade.pairs import Comparison, Pair, Stage
from matrix.upgrade.question import Answer, Finding
from matrix.upgrade.statistics.series import Rounding
from matrix.upgrade.training import rule
from matrix.upgrade.training.gaps import Measure
from matrix.upgrade.training.rule import Outcome, Ruling
from matrix.upgrade.training.runs import Runs

_MOST_SEEDED = 3


def compare_metrics(pair: Pair, stage: Stage, comparison: Comparison) -> Iterator[Answer]:
    runs, sides = Runs(pair, stage, comparison), (comparison.before, comparison.after)
    ruling = rule.rule_on(runs) if runs.are_watched else None
    for name, metric in pair.about.metrics.items():
        if ruling is None or ruling.outcome is Outcome.NOISY:
            yield from compare_metric(pair, stage, name, metric, *sides)
            continue
        is_given, is_identical = (metric.rtol, metric.atol) != (None, None), not ruling.gaps.unequal.any()
        nudged = [] if is_identical else rule.nudged_so_far(runs, ruling.gaps)
        curves = (read_curves(runs.folder_of(each), each, name) for each in nudged)
        rounding = Rounding(0.0 if is_identical else ruling.gaps.floor[Measure.LOSS], [*filter(None, curves)])
        compared = replace(stage, control=ruling.old, subject=ruling.new)
        for each in compare_metric(pair, compared, name, metric, *sides, rounding):
            if isinstance(each, Finding) and each.effect != "go":
                each = _with_what_it_lacks(each, runs, ruling, len(nudged), is_given or is_identical)
            yield each


def _with_what_it_lacks(finding: Finding, runs: Runs, ruling: Ruling, nudged: int, is_plain: bool) -> Finding:
    """`is_plain`: the size of rounding plays no part in it."""
    wanted: list[tuple[CellResult, Trial]] = []
    if ruling.old[0].trial and finding.attempts_up_to:  # plain attempts would not be compared
        wanted = [(runs.control, Trial(kind="seeded", number=number)) for number in range(_MOST_SEEDED)]
        wanted, finding = (
            [each for each in wanted if not runs.tried(*each)],
            replace(finding, attempts_up_to=0),
        )
    if is_plain or not finding.is_drift or ruling.outcome is Outcome.DIFFERS:
        return replace(finding, trials=tuple(wanted))
    if ruling.outcome is Outcome.ROUNDING and not (more := rule.nudges_wanted(runs, ruling.gaps, nudged)):
        return replace(finding, trials=tuple(wanted))
    # Until the training's own difference is explained, it may explain this one.
    wanted += more if ruling.outcome is Outcome.ROUNDING else []
    return replace(
        finding, effect="incomplete", kind=ChangeKind.UNJUDGED, attempts_up_to=0, trials=tuple(wanted)
    )
