"""A change of verdict in words: what was seen, and how often."""

from collections import Counter

from matrix.core.verdicts import Verdict
from matrix.judging.outcomes import OutcomeKind, crash_of, outcome_of
from matrix.store.decisions import ChangeKind
from matrix.store.results import Attempt, CellResult
from matrix.upgrade.statistics.chance import Counts
from matrix.upgrade.verdict_change import VerdictChange

_MANNERS = {
    OutcomeKind.REFUSED: "a refusal",
    OutcomeKind.BUG_WRONG: "a wrong answer",
    **dict.fromkeys((OutcomeKind.BUG_ERROR, OutcomeKind.ERROR), "an error"),
    **dict.fromkeys((OutcomeKind.BUG_CRASH, OutcomeKind.CRASH), "a crash"),
    **dict.fromkeys((OutcomeKind.BUG_HANG, OutcomeKind.HANG), "a hang"),
}


def how_it_failed(cell: CellResult) -> str | None:
    """With how often, unless every attempt failed in that one way."""
    manners = Counter(_MANNERS.get(outcome_of(each)) for each in cell.attempts if each.verdict.fails)
    total = len(cell.attempts)
    told = [f"{how} in {times} of {total}" if times < total else how for how, times in manners.items() if how]
    return " and ".join(told) or None


def explain(old: CellResult, new: CellResult, change: VerdictChange) -> str | None:
    if new.verdict is Verdict.NOT_APPLICABLE and new.attempts:
        return f"it did not run on the target: {new.reason}. Give it that with --backend or --world-size"
    if unknown := [cell for cell in (new, old) if cell.verdict in (Verdict.UNTESTED, Verdict.INFRA_ERROR)]:
        side = "" if not (old.verdict.ran or new.verdict.ran) else f" on torch {unknown[0].torch} alone"
        return f"{unknown[0].verdict}{side}: {unknown[0].reason}"
    if change.old_never_got_going:
        why = _harmless(old, intermittent=False)
        return f"it never got going on torch {old.torch}, which leaves nothing to compare with: {why}"
    counts, example = change.counts, change.example
    if change.effect == "go" or counts is None or example is None:
        return _harmless(old if change.kind is ChangeKind.FIX else new, old.intermittent or new.intermittent)
    if example.verdict is Verdict.PASSED:
        lack = next(attempt.no_evidence for attempt in (example, *old.attempts) if attempt.no_evidence)
        return f"it shows nothing on torch {(new if example.no_evidence else old).torch}: {lack}"
    steady = counts.hits == counts.attempts and counts.old_hits in (0, counts.old_attempts)
    detail = _failure(example) if steady else f"{_how_often(counts, old, new)}: {_failure(example)}"
    if change.effect == "no-go":
        return detail
    if 0 < counts.old_hits < counts.old_attempts and not counts.beyond_chance:
        return f"too few attempts to tell from noise: {detail}"
    if counts.old_hits == counts.old_attempts and old.verdict.ran and new.is_a_check:
        return f"it fails on both sides, which a waiver can accept: {detail}"
    if counts.old_hits == counts.old_attempts and old.verdict.ran:
        return f"it tested nothing, failing on both sides in an undocumented way: {detail}"
    return f"the target failed before it could show the bug or a pass: {detail}"


def explain_noise(old: CellResult, new: CellResult, change: VerdictChange) -> str | None:
    """Tell of a failure that did not count."""
    counts, example = change.counts, change.example
    if change.effect != "go" or not counts or not example or example.verdict is not Verdict.OTHER_FAILURE:
        return None
    return f"{new.title} failed {_how_often(counts, old, new)}, which chance explains: {_failure(example)}"


def _harmless(cell: CellResult, intermittent: bool) -> str | None:
    detail = cell.why
    if cell.verdict is Verdict.FLAKY:
        detail = f"in {cell.hits} of {len(cell.attempts)} attempts: {detail}"
    return f"intermittent, so it does not gate: {detail}" if intermittent else detail


def _how_often(counts: Counts, old: CellResult, new: CellResult) -> str:
    before = f"{counts.old_hits} of {counts.old_attempts} on torch {old.torch}"
    return f"in {counts.hits} of {counts.attempts} attempts on torch {new.torch}, against {before}"


def _failure(attempt: Attempt) -> str:
    cause = crash_of(attempt) or attempt.cause
    return cause.summary() if cause else str(attempt.reason)
