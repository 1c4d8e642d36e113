"""Ask each search for its causes, and make one list of them."""

from collections.abc import Sequence
from typing import NamedTuple

from matrix.store.decisions import Change, Cost, RootCause
from matrix.upgrade.causes import failures, numbers
from matrix.upgrade.causes.costs.search import explain as explain_costs
from matrix.upgrade.causes.explanation import Explanation, Found
from matrix.upgrade.causes.merging import merged
from matrix.upgrade.evidence import Request
from matrix.upgrade.pairs import Comparison
from matrix.upgrade.question import Finding


class Explained(NamedTuple):
    causes: list[RootCause]
    changes: list[Change]
    not_covered: list[str]
    requests: list[Request]  # for the runs that would tell more


def explained(found: Sequence[Found], costs: Sequence[Cost], comparison: Comparison) -> Explained:
    answers = [
        *failures.explain(found, comparison),
        *numbers.explain(found, comparison),
        *explain_costs(found, costs, comparison),
    ]
    causes = merged(each for each in answers if isinstance(each, Explanation))

    def is_from_before_the_checkpoint(finding: Finding, change: Change) -> bool:
        cause = None if change.cause is None else causes[change.cause]
        return finding.stage == "read" and cause is not None and cause.stage == "write"

    # Such a difference says nothing against the checkpoint, and could hide one that does.
    masked = [change for finding, change in found if is_from_before_the_checkpoint(finding, change)]
    blocked = {change.cause for _, change in found if change.effect == "no-go" and not change.going_back}
    no_way_back = {
        id(each) for each in masked if each.going_back and (each.effect == "go" or each.cause in blocked)
    }
    return Explained(
        causes,
        [change for _, change in found if id(change) not in no_way_back],
        [
            f"the optimizer's state in the checkpoints of {each.scenario} (it differs anyway)"
            for each in masked
        ],
        [each for each in answers if isinstance(each, Request)],
    )
