"""Does the target fail where the old side passed, or fail worse?"""

from collections.abc import Iterator
from dataclasses import replace

from matrix.core.verdicts import Verdict
from matrix.store.decisions import ChangeKind
from matrix.upgrade.explanations import explain, explain_noise
from matrix.upgrade.pairs import Comparison, Pair
from matrix.upgrade.question import Answer, Caveat, Finding, Question
from matrix.upgrade.verdict_change import VerdictChange


def answer(comparison: Comparison) -> Iterator[Answer]:
    for pair in comparison.pairs:
        if not pair.about.handoff:
            yield from compare_verdicts(pair, comparison)


def compare_verdicts(pair: Pair, comparison: Comparison) -> Iterator[Finding | Caveat]:
    (control, subject), change, new = pair.control_first, pair.verdict_change, pair.new
    if new.verdict is Verdict.NOT_APPLICABLE and new.attempts:
        # Its script wants a backend or a world size that no cell had. Other scenarios cannot speak for it.
        if not any(new.scenario in side.scenarios_that_ran for side in (comparison.before, comparison.after)):
            change = VerdictChange(ChangeKind.UNJUDGED, "incomplete")
    if noise := explain_noise(control, subject, change):
        yield Caveat(noise)
    if subject.is_a_check and control.verdict.fails and change.kind is ChangeKind.UNJUDGED:
        change = replace(
            change, attempts_up_to=0
        )  # most suites have such a test, and a repeat costs them all
    controls = comparison.after.siblings(subject, "control") if change.kind is ChangeKind.FIX else []
    if any(each.verdict.fails for each in controls):
        kind, detail = ChangeKind.UNJUDGED, "it passes, but its control fails"
        yield Finding(pair, "go", kind, detail, attempts_up_to=change.attempts_up_to)
    elif change.kind or change.attempts_up_to:
        told = explain(control, subject, change)
        yield Finding(pair, change.effect, change.kind, told, attempts_up_to=change.attempts_up_to)


QUESTION = Question("verdicts", "Regressions", answer)
