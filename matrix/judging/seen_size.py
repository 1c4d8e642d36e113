"""How many ranks a program that starts its own was seen to have."""

from matrix.core.observation import FAKE
from matrix.core.verdicts import Verdict
from matrix.store.results import Attempt


def size_seen(attempt: Attempt, offered: int) -> int | None:
    """None if it ended before that showed."""
    if sizes := [each.world_size for each in attempt.initialised if each.world_size and each.backend != FAKE]:
        return max(sizes)  # a smaller group may be a reference
    started = max((each.rank + 1 for each in attempt.ranks), default=0)
    if started > offered:  # fewer may only mean that the others never came up
        return started
    return started if attempt.verdict is Verdict.PASSED and not attempt.no_evidence else None
