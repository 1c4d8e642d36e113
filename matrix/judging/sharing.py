"""When a result from a shared group cannot be trusted: a check must not be blamed for its neighbour."""

from collections.abc import Sequence

from matrix.core.verdicts import Verdict
from matrix.judging.outcomes import outcome_of
from matrix.store.results import Attempt

NOT_ALONE = "after other checks in one group, a check ended otherwise than alone"


def is_in_doubt(shared: Attempt, expected: Verdict | None, earlier: Sequence[Attempt]) -> bool:
    if alone := [attempt for attempt in earlier if not attempt.shared]:
        return not any(agree(shared, attempt) for attempt in alone)
    if shared.verdict is Verdict.UNTESTED:  # it said itself that it was skipped, unless it failed
        return shared.reason_code == "shared-gpu"
    if shared.cause and shared.cause.kind in ("signal", "hang"):  # it may be the damage that another did
        return True
    if expected is not None:
        return shared.verdict is not expected
    return shared.verdict not in (Verdict.PASSED, Verdict.UNSUPPORTED)


def agree(one: Attempt, other: Attempt) -> bool:
    return one.verdict is other.verdict and outcome_of(one) is outcome_of(other)


def note_on(shared: Attempt, alone: Attempt) -> str:
    how = f" ({shared.cause.summary()})" if shared.cause else ""
    return f"{NOT_ALONE}: {shared.verdict}{how}. It was {alone.verdict} alone, which is what counts"
