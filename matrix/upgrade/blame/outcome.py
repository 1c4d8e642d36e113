"""Whether an environment between two sides is no-go in the way that the target is.

New code on old packages may fail only for want of them, and that says nothing of why the target fails.
"""

from matrix.store.decisions import BlameOutcome, Change, Qualification
from matrix.store.results import CellResult, Run
from matrix.upgrade.verdict_change import fails_alike

Answer = tuple[Qualification, Run]
Blocker = tuple[Change, CellResult]  # a change that is no-go, and the cell that fell short


def outcome_of(between: Answer, target: Answer) -> BlameOutcome:
    if between[0].decision != "no-go":
        return between[0].decision
    is_the_same = any(fails_as(one, other) for one in blockers(*between) for other in blockers(*target))
    return "no-go" if is_the_same else "other-no-go"


def fails_as(one: Blocker, other: Blocker) -> bool:
    return _kind(one[0]) == _kind(other[0]) and bool(one[0].metric or fails_alike(one[1], other[1]))


def why_incomplete(qualification: Qualification, run: Run) -> str | None:
    reasons = (cell.reason for cell in run.cells if not cell.verdict.ran)
    details = (change.detail for change in qualification.changes if change.effect == "incomplete")
    return next(filter(None, [*reasons, *details]), None)


def _kind(change: Change) -> tuple[object, ...]:
    return change.place, change.question, change.metric, change.going_back


def blockers(qualification: Qualification, run: Run) -> list[Blocker]:
    cells = {cell.id: cell for cell in run.cells}
    return [
        (change, cells[key])
        for change in qualification.changes
        if change.effect == "no-go"
        and (key := (change.from_ if change.going_back else change.to).id) in cells
    ]
