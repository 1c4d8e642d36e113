"""Run both sides of an upgrade, and again wherever the decision could rest on luck."""

from collections.abc import Callable, Sequence

from matrix.core.text import counted
from matrix.core.verdicts import Verdict
from matrix.engine.runner import Runner
from matrix.judging.attempts import More
from matrix.planning.cells import Cell
from matrix.spec.waivers import Waiver
from matrix.upgrade.decision import Side, attempts_wanted, qualify, rounds_wanted
from matrix.upgrade.questions.time_and_memory import LOOKS, rounds_run

_LONG_MINUTES = 10


def run_both_sides(
    runner: Runner, cells: list[Cell], columns: Callable[[], tuple[Side, Side]], waivers: Sequence[Waiver]
) -> None:
    cells = runner.run(cells)
    changed = _changed(cells, columns())
    if runner.confirm_alone(changed):
        changed = _changed(cells, columns())
    runner.confirm(changed)
    while _take_turns(runner, cells, columns()):  # first, since its attempts show a metric's noise too
        pass
    while wanted := _by_planned_cell(runner, cells, attempts_wanted(*columns(), waivers)):
        # Both sides or neither: a target that fails at once would gain attempts that decide nothing.
        long = {cell.place.without("torch") for cell in wanted if _takes_long(runner, cell)}
        short = {cell: more for cell, more in wanted.items() if cell.place.without("torch") not in long}
        short |= {
            cell: More(1, False, more.in_doubt)
            for cell, more in wanted.items()
            if _lacks_a_repeat(runner, cell) and cell not in short
        }
        if not short or not runner.add_attempts(short):
            break
    if wanted and long:
        runner.say(f"not repeating {counted(len(long), 'job')} of over {_LONG_MINUTES} minutes an attempt")
    while _take_turns(runner, cells, columns()):  # for a job that had not passed before its repeats
        pass


def _changed(cells: list[Cell], columns: tuple[Side, Side]) -> list[Cell]:
    """A sweep has thousands of harmless changes, so of its checks only those that gate count."""
    changes = [change for change in qualify(*columns).changes if not change.metric]
    changed = {side.id for change in changes for side in (change.from_, change.to)}
    gating = {side.id for change in changes if change.effect != "go" for side in (change.from_, change.to)}
    return [
        cell for cell in cells if cell.id in (gating if cell.scenario.definition.share_group else changed)
    ]


def _take_turns(runner: Runner, cells: list[Cell], columns: tuple[Side, Side]) -> bool:
    """Whether anything ran. Each side goes first in every other round, so that a drift hits both alike."""
    wanted, ran = rounds_wanted(*columns), False
    by_id = {cell.id: cell for cell in cells} if wanted else {}
    for pairing, rounds in wanted:
        pair = [by_id[side.id] for side in (pairing.old, pairing.new) if side.id in by_id]
        if len(pair) < 2 or (rounds > LOOKS[0] and any(_takes_long(runner, cell) for cell in pair)):
            continue
        runner.say(f"measuring {pairing.new.name}: the sides take turns, up to {counted(rounds, 'round')}")
        for number in range(rounds_run(pairing), rounds):
            behind = [cell for cell in pair if sum(a.alone for a in runner.result(cell).attempts) <= number]
            if not all(runner.measure(cell) for cell in behind[:: -1 if number % 2 else 1]):
                break
            ran = True
    return ran


def _lacks_a_repeat(runner: Runner, cell: Cell) -> bool:
    """However long a job takes, its numbers cannot be judged without a second attempt."""
    result = runner.result(cell)
    return (
        bool(cell.scenario.definition.metrics)
        and result.verdict is Verdict.PASSED
        and len(result.attempts) == 1
    )


def _takes_long(runner: Runner, cell: Cell) -> bool:
    is_a_job = cell.scenario.project is not None
    return is_a_job and any(attempt.seconds > 60 * _LONG_MINUTES for attempt in runner.result(cell).attempts)


def _by_planned_cell(runner: Runner, cells: list[Cell], wanted: dict[str, More]) -> dict[Cell, More]:
    """A check gets further attempts through the cell that ran it."""
    by_id, stored, found = {cell.id: cell for cell in cells}, runner.folder.state.cells, dict[Cell, More]()
    for key, more in wanted.items():
        suite = stored[key].part_of if key in stored else None
        if cell := by_id.get(key) or by_id.get(suite or key):
            so_far = found.get(cell, more)
            found[cell] = More(max(more.attempts, so_far.attempts), more.fresh, so_far.in_doubt | {key})
    return found
