"""Can the target write checkpoints and read the old side's, and can the old side read the target's?"""

from collections.abc import Iterator
from dataclasses import replace

from matrix.spec.handoff import WRITER
from matrix.store.decisions import ChangeKind
from matrix.upgrade.pairs import CheckpointFlow, Comparison, Pair
from matrix.upgrade.question import Answer, Finding, NotCovered, Question
from matrix.upgrade.questions.verdicts import compare_verdicts


def answer(comparison: Comparison) -> Iterator[Answer]:
    for pair in (pair for pair in comparison.pairs if pair.about.handoff):
        for each in compare_verdicts(pair, comparison):
            yield _with_what_failed(each) if isinstance(each, Finding) and each.effect == "no-go" else each
    for pair in comparison.missing:
        yield from _never_handed_over(pair)


def _with_what_failed(finding: Finding) -> Finding:
    pair, subject = finding.pair, finding.pair.control_first[1]
    if not (example := pair.verdict_change.example):
        return finding
    whose = (
        "its own checkpoint" if pair.flow is CheckpointFlow.OWN else f"what {subject.params[WRITER]} wrote"
    )
    act = "write a checkpoint" if example.stage == "write" else f"read {whose}"
    python = "".join(f" ({note})" for note in subject.notes_with("other-python"))
    return replace(finding, detail=f"torch {subject.torch} cannot {act}{python}: {finding.detail}")


def _never_handed_over(pair: Pair) -> Iterator[Answer]:
    """Answer for a checkpoint that no run passed on. A sweep of ours only narrows the scope by that."""
    yield NotCovered(
        "going back to the old side" if pair.goes_back else "checkpoints from the old side on the target"
    )
    if pair.about.require_rollback if pair.goes_back else not pair.about.built_in:
        lack = f"no checkpoint passed {'from' if pair.goes_back else 'to'} the target"
        advice = "That takes one run with both sides, as `matrix qualify` makes"
        yield Finding(pair, "incomplete", ChangeKind.UNJUDGED, f"{lack}. {advice}")


QUESTION = Question("checkpoints", "Checkpoints that break", answer)
