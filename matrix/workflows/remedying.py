"""After a no-go, try the changes that a person would."""

from matrix.engine.runner import Runner
from matrix.planning.cells import Cell
from matrix.planning.plan import Plan
from matrix.upgrade.reach.links import Reach
from matrix.workflows.compare import Decided


def with_remedies(
    plan: Plan, runner: Runner, cells: list[Cell], decided: Decided, reach: Reach | None
) -> Decided:
    """`cells`: those of the old side and of the one target. The decision is saved already."""
    return decided
