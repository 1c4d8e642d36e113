"""Run both sides of an upgrade, and again wherever the decision could rest on luck."""

from collections.abc import Callable, Sequence

from matrix.engine.runner import Runner
from matrix.judging.attempts import More
from matrix.judging.qualification import Column, attempts_wanted, qualify
from matrix.planning.cells import Cell
from matrix.spec.waivers import Waiver
from matrix.text import counted

_LONG_MINUTES = 10


def run_both_sides(
    runner: Runner, cells: list[Cell], columns: Callable[[], tuple[Column, Column]], waivers: Sequence[Waiver]
) -> None:
    runner.run(cells)
    changed = {side.id for change in qualify(*columns()).changes for side in (change.from_, change.to)}
    runner.confirm([cell for cell in cells if cell.id in changed])
    while wanted := _by_planned_cell(runner, cells, attempts_wanted(*columns(), waivers)):
        # Both sides or neither: a target that fails at once would gain attempts that decide nothing.
        long = {cell.place.without("torch") for cell in wanted if _takes_long(runner, cell)}
        short = {cell: more for cell, more in wanted.items() if cell.place.without("torch") not in long}
        if not short or not runner.add_attempts(short):
            break
    if wanted and long:
        runner.say(f"not repeating {counted(len(long), 'job')} of over {_LONG_MINUTES} minutes an attempt")


def _takes_long(runner: Runner, cell: Cell) -> bool:
    is_a_job = cell.scenario.project is not None
    return is_a_job and any(attempt.seconds > 60 * _LONG_MINUTES for attempt in runner.result(cell).attempts)


def _by_planned_cell(runner: Runner, cells: list[Cell], wanted: dict[str, More]) -> dict[Cell, More]:
    """A check gets further attempts through the cell that ran it."""
    by_id, stored, found = {cell.id: cell for cell in cells}, runner.folder.state.cells, dict[Cell, More]()
    for key, more in wanted.items():
        suite = stored[key].part_of if key in stored else None
        if cell := by_id.get(suite or key):
            so_far = found.get(cell, more)
            found[cell] = More(max(more.attempts, so_far.attempts), more.fresh, so_far.in_doubt | {key})
    return found
