"""A cell's attempts to its verdict."""

from collections import Counter

from matrix.core.place import STAND_IN
from matrix.core.verdicts import Verdict
from matrix.store.results import Attempt, CellResult

NOTHING_CHECKED = "finished, nothing checked"


def conclude(cell: CellResult, attempts: list[Attempt], strict: bool = False) -> CellResult:
    may_be_ours = cell.backend == STAND_IN or any(each.reason_code == "shared-gpu" for each in attempts)
    if may_be_ours and not any(attempt.verdict.fails for attempt in attempts):
        # A failure that the stand-in or a shared GPU may have caused must not vanish among passes.
        attempts = [attempt for attempt in attempts if attempt.cause] or attempts
    # A check that was skipped in some attempts goes by the others.
    attempts = [attempt for attempt in attempts if attempt.verdict is not Verdict.UNTESTED] or attempts
    forked = [attempt for attempt in attempts if not attempt.fresh]
    fresh = [attempt for attempt in attempts if attempt.fresh]
    disagreement = None
    if forked and fresh and not _verdicts(fresh) <= _verdicts(forked):
        disagreement = f"forked: {_tally(forked)}; fresh interpreters: {_tally(fresh)}"
    # A fork skips the teardown, so its pass yields to a fresh failure. No failure ever yields to a pass.
    deciding = fresh if only_fresh_ranks_fail(attempts) else attempts
    telling = min(deciding, key=lambda a: (a.verdict is not Verdict.REPRODUCED, not a.verdict.fails))
    verdict = telling.verdict if len(_verdicts(deciding)) == 1 else Verdict.FLAKY
    concluded = cell.model_copy(
        update={
            "verdict": verdict,
            "reason": telling.reason,
            "reason_code": telling.reason_code,
            "cause": telling.cause,
            "diagnosis": telling.diagnosis,
            "quiet": any(attempt.quiet for attempt in deciding),
            "attempts": attempts,
            "disagreement": disagreement,
            "pending": False,
            # Like a missing GPU, a skip only narrows the scope, unless the other side of an upgrade ran.
            "optional": not strict and telling.reason_code == "skipped",
        }
    )
    if verdict is Verdict.FLAKY:
        concluded.reason = f"{concluded.hits} of {len(attempts)} attempts: {_tally(attempts)}"
    elif verdict is Verdict.PASSED and not cell.checked:
        concluded.reason = NOTHING_CHECKED
    elif verdict is Verdict.NOT_APPLICABLE:
        concluded.expected = None
    elif disagreement and not concluded.reason:
        concluded.reason = f"attempts disagree: {disagreement}"
    return concluded


def was_skipped(cell: CellResult) -> bool:
    """Whether it ran, and said itself that it had checked nothing."""
    return cell.verdict is Verdict.UNTESTED and cell.reason_code == "skipped"


def only_fresh_ranks_fail(attempts: list[Attempt]) -> bool:
    forked = _verdicts([attempt for attempt in attempts if not attempt.fresh])
    return forked == {Verdict.PASSED} and _verdicts(attempts) != forked


def _verdicts(attempts: list[Attempt]) -> set[Verdict]:
    return {attempt.verdict for attempt in attempts}


def _tally(attempts: list[Attempt]) -> str:
    counts = Counter(attempt.verdict for attempt in attempts)
    return ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
