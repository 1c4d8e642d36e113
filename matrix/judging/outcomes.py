"""What an attempt came to, told apart more finely than by its verdict."""

from enum import Enum

from matrix.core.verdicts import Verdict
from matrix.store.results import Attempt, Cause, CellResult


class OutcomeKind(Enum):
    PASSED = "passed"
    NOTHING = "nothing"  # it ended well, having done nothing
    REFUSED = "refused"
    BUG_ERROR = "bug-error"  # the scenario's documented bug, by how it shows
    BUG_CRASH = "bug-crash"
    BUG_HANG = "bug-hang"
    BUG_WRONG = "bug-wrong"
    ERROR = "error"  # a failure that the scenario does not document
    CRASH = "crash"
    HANG = "hang"
    RULED_OUT = "ruled-out"  # by the scenario's `requires`
    SKIPPED = "skipped"  # on an axis value that nobody asked for, or that the script overrides
    NOT_RUN = "not-run"


BUGS = frozenset({OutcomeKind.BUG_ERROR, OutcomeKind.BUG_CRASH, OutcomeKind.BUG_HANG, OutcomeKind.BUG_WRONG})
UNDOCUMENTED = frozenset({OutcomeKind.ERROR, OutcomeKind.CRASH, OutcomeKind.HANG})
FAILURES = BUGS | UNDOCUMENTED | {OutcomeKind.REFUSED}


def outcome_of(attempt: Attempt) -> OutcomeKind:
    if attempt.verdict is Verdict.PASSED:
        return OutcomeKind.NOTHING if attempt.no_evidence else OutcomeKind.PASSED
    if attempt.verdict is Verdict.NOT_APPLICABLE:
        return OutcomeKind.SKIPPED
    if attempt.verdict is Verdict.UNSUPPORTED:
        return OutcomeKind.REFUSED
    kind, documented = attempt.cause and attempt.cause.kind, attempt.verdict is Verdict.REPRODUCED
    if kind == "hang":
        return OutcomeKind.BUG_HANG if documented else OutcomeKind.HANG
    if documented and attempt.quiet:
        return OutcomeKind.BUG_WRONG
    if kind == "signal":
        return OutcomeKind.BUG_CRASH if documented else OutcomeKind.CRASH
    if crash_of(attempt):  # one rank's error excuses no other rank's crash
        return OutcomeKind.CRASH
    return OutcomeKind.BUG_ERROR if documented else OutcomeKind.ERROR


def crash_of(attempt: Attempt) -> Cause | None:
    ends = (rank.outcome for rank in attempt.ranks if rank.outcome and not rank.outcome.echo)
    return next((end for end in ends if end.kind == "signal" and end.phase == "body"), None)


def outcome_without_a_run(cell: CellResult) -> OutcomeKind:
    if cell.verdict is Verdict.NOT_APPLICABLE:
        return OutcomeKind.SKIPPED if cell.attempts else OutcomeKind.RULED_OUT
    return OutcomeKind.SKIPPED if cell.optional else OutcomeKind.NOT_RUN
