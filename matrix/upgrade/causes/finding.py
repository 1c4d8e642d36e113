"""Ask each search for its causes, and make one list of them."""

from collections.abc import Sequence
from typing import NamedTuple

from matrix.store.decisions import Change, RootCause
from matrix.upgrade.causes import failures, numbers
from matrix.upgrade.causes.explanation import Explanation, Found
from matrix.upgrade.causes.merging import merged
from matrix.upgrade.evidence import Request
from matrix.upgrade.pairs import Comparison


class Explained(NamedTuple):
    causes: list[RootCause]
    changes: list[Change]
    requests: list[Request]  # for the runs that would tell more


def explained(found: Sequence[Found], comparison: Comparison) -> Explained:
    answers = [*failures.explain(found, comparison), *numbers.explain(found, comparison)]
    causes = merged(each for each in answers if isinstance(each, Explanation))

    def is_told(change: Change) -> bool:
        """A training that differs before its checkpoint says nothing of the way back."""
        cause = None if change.cause is None else causes[change.cause]
        return not (change.going_back and cause and change.metric and cause.phase and cause.stage == "write")

    changes = [each.change for each in found if is_told(each.change)]
    return Explained(causes, changes, [each for each in answers if isinstance(each, Request)])
