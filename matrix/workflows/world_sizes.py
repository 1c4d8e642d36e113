"""Run a program that fixes its own number of ranks at that number, and not at each default world size."""

from dataclasses import replace

from matrix.core import limits
from matrix.core.digests import digest
from matrix.core.grouping import grouped
from matrix.core.place import Place
from matrix.core.text import counted
from matrix.engine.runner import Runner
from matrix.judging.seen_size import size_seen
from matrix.planning.cells import Cell
from matrix.planning.own_size import may_fix_its_size
from matrix.spec.handoff import without_the_writer


def at_their_own_sizes(runner: Runner, cells: list[Cell], all_will_run: bool = True) -> list[Cell]:
    """Return the cells to run. Those that it takes to find that out are run here."""
    rows = grouped(
        (_row_of(cell.place), cell) for cell in cells if may_fix_its_size(cell.scenario, cell.options)
    )
    found = {row: _sizes_of(runner, own, all_will_run) for row, own in rows.items()}
    moved: dict[Cell, list[Cell]] = {}
    for row, own in rows.items():
        # A backend that showed nothing, as for want of a GPU, follows one that did.
        others = (each for other, each in found.items() if replace(other, backend=row.backend) == row)
        if sizes := found[row] or next(filter(None, others), None):
            moved |= _moved_to(sizes, own)
            stored = runner.folder.state.cells.values()
            runner.folder.drop(
                [each.id for each in stored if _row_of(each.place) == row and each.world_size not in sizes]
            )
    return [each for cell in cells for each in moved.get(cell, [cell])]


def _row_of(place: Place) -> Place:
    return replace(place.without("torch", "world_size"), params=without_the_writer(place.params))


def _sizes_of(runner: Runner, row: list[Cell], all_will_run: bool) -> list[int] | None:
    """Offer one size after the other, until the program takes another. None if it never showed its size."""
    usable = [cell for cell in row if not cell.ruled_out()]
    scouts = [cell for cell in usable if cell.torches == usable[0].torches]
    key = f"world-sizes-{digest([(cell.id, cell.fingerprint) for cell in scouts])}"
    if pinned := runner.folder.state.pins.get(key):
        return list(pinned)
    taken: list[int] = []
    for cell in scouts:
        # The sides can run side by side, and the readers of one checkpoint must, or each would get its own.
        sides = [each for each in usable if (each.writer, each.world_size) == (cell.writer, cell.world_size)]
        runner.run(sides if all_will_run else [cell])
        attempts = runner.result(cell).attempts
        size = size_seen(attempts[0], cell.world_size) if attempts else None
        if size == cell.world_size:
            taken.append(size)
        elif size and size <= limits.WORLD_SIZE:
            runner.say(f"{cell.scenario.name} starts {counted(size, 'rank')} of its own accord")
            runner.folder.pin(key, sizes := sorted({*taken, size}))  # for --resume
            return sizes
    return [cell.world_size for cell in row if cell.torches == row[0].torches] if taken else None


def _moved_to(sizes: list[int], row: list[Cell]) -> dict[Cell, list[Cell]]:
    """The first cell on each torch gives way to those at these sizes, and the others to none."""
    moved: dict[Cell, list[Cell]] = {cell: [] for cell in row}
    for first, *others in grouped((cell.torches, cell) for cell in row).values():
        planned = {cell.world_size: cell for cell in (first, *others)}
        moved[first] = [planned.get(size) or replace(first, world_size=size) for size in sizes]
    return moved
