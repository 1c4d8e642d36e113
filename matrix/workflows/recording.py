"""Run the jobs once on the target, only to see what they use, and pick the entries that they reach."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from matrix.core.grouping import grouped
from matrix.engine import records
from matrix.engine.runner import Runner
from matrix.engine.stale import disown_stale_results
from matrix.planning.cells import Cell
from matrix.planning.listing import cells_listed_by
from matrix.spec.options import NO_OPTIONS
from matrix.store.folder import RECORDING, RunFolder
from matrix.upgrade.reach.links import Reach
from matrix.upgrade.reach.marks import key_of
from matrix.upgrade.reach.recorded_calls import ScenarioRow
from matrix.upgrade.reach.stored_marks import current_marks

_LEFT_OUT = "no job uses what it checks"


def record(runner: Runner, cells: list[Cell], target: str) -> Reach:
    """Record all that has no stored marks: the user's own scenarios, and any entry that lacks them."""
    on_target = (cell for cell in cells if all(torch.label == target for torch in cell.torches))
    cells = as_recorded([cell for cell in on_target if not cell.backend.is_stand_in])
    entries = [cell for cell in cells if cell.scenario.built_in and not cell.ruled_out()]
    with runner.writing_below(RECORDING) as folder:
        disown_stale_results(folder, {cell.scenario for cell in cells})
        _store_marks(folder, entries)
        runner.say(f"recording what your jobs use on torch {target}")
        runner.run([cell for cell in cells if not cell.scenario.built_in])
        if (of_the_jobs := Reach.of(folder.state, target)).gaps:
            return of_the_jobs
        by_marks = grouped((_has_marks(folder, cell), cell) for cell in entries)
        runner.run(by_marks.get(False, []))
        _note_faults_not_reached(folder, by_marks.get(True, []), Reach.of(folder.state, target))
        return Reach.of(folder.state, target)


def as_recorded(cells: list[Cell]) -> list[Cell]:
    options = cells[0].options.model_copy(update={"repeat": 1, "isolate": False}) if cells else NO_OPTIONS
    return [replace(cell, options=options, is_recorded=True) for cell in cells]


def cells_that_matter(cells: list[Cell], reaches: Collection[Reach]) -> list[Cell]:
    """The jobs, what they reach on any target, and the workarounds and controls of that."""
    if any(reach.gaps for reach in reaches):
        return cells
    planned = {ScenarioRow.of(cell.scenario.name, cell.params) for cell in cells}
    rows = {row for row in planned if any(reach.may_gate(row) for reach in reaches)}
    families = {(row.scenario.family, row.params) for row in rows}
    found = []
    for cell in cells:
        row = ScenarioRow.of(cell.scenario.name, cell.params)
        if row in rows or (cell.scenario.definition.role and (row.scenario.family, row.params) in families):
            found.append(cell)
        elif cell.lists_checks and (subjects := [s for r in reaches for s in r.subjects_reached(row)]):
            found.append(_narrowed(cell, list(dict.fromkeys(subjects))))
    return found


def _store_marks(folder: RunFolder, entries: list[Cell]) -> None:
    """Keep them with the run, so that `compare` decides as it did, whatever the catalogue has become."""
    about = dict(folder.state.info.scenarios)
    for scenario in {cell.scenario for cell in entries}:
        about[scenario.name] = about[scenario.name].model_copy(
            update={"marks": current_marks(scenario) or {}}
        )
    folder.describe(folder.state.info.model_copy(update={"scenarios": about}))


def _has_marks(folder: RunFolder, cell: Cell) -> bool:
    about = folder.state.info.scenarios[cell.scenario.name]
    key = key_of(about, ScenarioRow.of(cell.scenario.name, cell.params).params)
    return bool(about.marks) if cell.lists_checks else key in about.marks


def _note_faults_not_reached(folder: RunFolder, entries: list[Cell], reach: Reach) -> None:
    """Store the cells that are on record as failing, so that a report can name them."""
    backends = {cell.backend for cell in folder.state.cells.values() if cell.verdict.ran}
    cells = (each for cell in entries if cell.backend.name in backends for each in _on_record(cell))
    faults = (cell for cell in cells if cell.is_said_to_fail(cell.nodes or 1))
    folder.plan(
        records.not_run(records.blank_result(cell), "not-needed", _LEFT_OUT, optional=True)
        for cell in faults
        if not reach.may_gate(ScenarioRow.of(cell.scenario.name, cell.params))
    )


def _on_record(cell: Cell) -> Iterator[Cell]:
    """Yield the cell, or in place of a lister the checks of which its table has a verdict."""
    if not cell.lists_checks:
        yield cell
    elif cell.scenario.expectations:
        place = (cell.scenario.name.variant, cell.backend.name, cell.world_size)
        rows = (row for row in cell.scenario.expectations.table if row[: len(place)] == place)
        yield from cells_listed_by(cell, (row.params for row in rows))


def _narrowed(lister: Cell, subjects: list[str]) -> Cell:
    name = lister.scenario.definition.group_by
    return replace(lister, only={name: subjects}) if name else lister
