"""Does the training itself stay the same: its loss, gradients, weights and rate, step by step?"""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from matrix.core.probes import Probe, Probes
from matrix.rankside.in_rank.probes.work import OPTIMIZER_STEPS
from matrix.spec.numbers import TRAINING_LOSS
from matrix.upgrade.pairs import Comparison, Pair, Stage
from matrix.upgrade.question import Answer, NotCovered, Question, of_a_number
from matrix.upgrade.questions.work import counts_differ

if TYPE_CHECKING:  # a report has no need of it
    from matrix.spec.scenario import Scenario


def probes(scenario: "Scenario") -> Probes:
    return {Probe.TRAINING: {}} if scenario.is_watched else {}


def answer(comparison: Comparison) -> Iterator[Answer]:
    for pair in (each for each in comparison.pairs if not each.new.part_of):
        about = pair.about
        if about.training and comparison.before.run.about(pair.old.scenario).training:
            for stage in pair.stages:
                yield from _compare(pair, stage, comparison)
            if pair.new.passing and not (pair.old.passing or pair.goes_back):
                yield from _on_the_target_alone(pair, comparison)
        elif about.project and about.program != "pytest":
            yield NotCovered(f"the training of {pair.new.scenario} (it was not watched)")


def _on_the_target_alone(pair: Pair, comparison: Comparison) -> Iterator[Answer]:
    """For a job that the upgrade fixes. It has no numbers to meet, but they must be numbers."""
    from matrix.upgrade.training import breaks
    from matrix.upgrade.training.runs import Runs

    runs = Runs(pair, Stage(None, [], pair.new.passing), comparison)
    if any(watched := [runs.watched(each) for each in pair.new.passing]):
        yield NotCovered(f"the training of {pair.new.scenario} (it did not pass on the old side)")
        if bad := breaks.not_finite([], watched, runs.names):
            detail = f"{bad[0]}: {bad[1].summary}"
            yield replace(of_a_number(pair, bad[0], "incomplete", detail, step=bad[1].step), is_drift=False)


def _compare(pair: Pair, stage: Stage, comparison: Comparison) -> Iterator[Answer]:
    from matrix.upgrade import curves  # numpy is slow to import
    from matrix.upgrade.training import answers
    from matrix.upgrade.training.runs import Runs

    runs, work_differs = Runs(pair, stage, comparison), counts_differ(pair)
    if runs.are_watched:
        yield from answers.answers(runs, work_differs)
        return
    attempts = (*stage.control, *stage.subject)
    has_stepped = any(runs.watched(a) or (a.work and a.work.counts.get(OPTIMIZER_STEPS)) for a in attempts)
    if has_stepped and not work_differs:
        why = "it trained, but its steps were not recorded alike on both sides; see files/ in the run folder"
        yield of_a_number(pair, TRAINING_LOSS, "incomplete", f"{TRAINING_LOSS}: {why}")
    if "loss" not in pair.about.metrics:
        printed = curves.compare_printed_loss(
            pair, stage, comparison.before, comparison.after, runs.tolerance
        )
        yield from (each for each in printed if not (work_differs and getattr(each, "is_of_work", False)))
    if not has_stepped and (pair.about.project or any(each.series for each in attempts)):
        yield NotCovered(f"the gradients and weights of {pair.new.scenario} (no hook of torch's fired)")


QUESTION = Question("training", "Training that changed", answer, probes)
