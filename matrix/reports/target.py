"""The part of a run that a qualification decided about."""

from matrix.judging.qualification import Column
from matrix.store.decisions import Change, Qualification
from matrix.store.results import Run


def target_column(run: Run, qualification: Qualification) -> Column:
    """Empty where `compare` left its decision beside a run that lacks the target."""
    columns = (Column(run, label) for label in reversed(run.labels))
    return next((column for column in columns if column.name == qualification.to), Column(run, ""))


def changes_by_cell(qualification: Qualification | None) -> dict[str, Change]:
    """By the id of the cell on the target."""
    return {change.to.id: change for change in qualification.changes if change.to.id} if qualification else {}


def describe(change: Change) -> str:
    waiver = f", waived: {change.waiver}" if change.waived else ""
    return f"{change.change.value} ({change.from_.verdict} before, {change.to.verdict} now){waiver}"
