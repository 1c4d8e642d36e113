"""When a result from a shared group cannot be trusted: a check must not be blamed for its neighbour."""

from collections.abc import Sequence

from matrix.core.verdicts import Verdict
from matrix.judging.outcomes import OutcomeKind, outcome_of
from matrix.spec.expectations import Ending
from matrix.store.results import Attempt

NOT_ALONE = "after other checks in one group, a check ended otherwise than alone"
_OUTCOMES = {Ending.WRONG: OutcomeKind.BUG_WRONG, Ending.ERROR: OutcomeKind.BUG_ERROR}


def is_in_doubt(
    shared: Attempt, expected: Verdict | None, earlier: Sequence[Attempt], on_gloo: Ending | None = None
) -> bool:
    """`on_gloo`: how the check is recorded to end there, on this release."""
    if alone := [attempt for attempt in earlier if not attempt.shared]:
        return not any(agree(shared, attempt) for attempt in alone)
    if shared.verdict is Verdict.UNTESTED:  # it said itself that it was skipped, unless it failed
        return shared.reason_code == "shared-gpu"
    if shared.cause and shared.cause.kind in ("signal", "hang"):  # it may be the damage that another did
        return True
    if expected is not None:
        return shared.verdict is not expected
    is_the_known_bug = on_gloo is not None and outcome_of(shared) is _OUTCOMES.get(on_gloo)
    return shared.verdict not in (Verdict.PASSED, Verdict.UNSUPPORTED) and not is_the_known_bug


def agree(one: Attempt, other: Attempt) -> bool:
    return one.verdict is other.verdict and outcome_of(one) is outcome_of(other)


def note_on(shared: Attempt, alone: Attempt) -> str:
    how = f" ({shared.cause.summary()})" if shared.cause else ""
    return f"{NOT_ALONE}: {shared.verdict}{how}. It was {alone.verdict} alone, which is what counts"
