"""Run the jobs and the catalogue once on the target, only to see what each of them uses."""

from collections.abc import Collection
from dataclasses import replace

from matrix.engine import records
from matrix.engine.runner import Runner
from matrix.engine.stale import disown_stale_results
from matrix.planning.cells import Cell
from matrix.store.folder import RECORDING
from matrix.upgrade.reach.links import Reach
from matrix.upgrade.reach.recorded_calls import ScenarioRow

_LEFT_OUT = "no job uses what it checks"


def record(runner: Runner, cells: list[Cell], target: str) -> Reach:
    options = cells[0].options.model_copy(update={"repeat": 1, "isolate": False})
    on_target = (cell for cell in cells if all(torch.label == target for torch in cell.torches))
    cells = [replace(c, options=options, is_recorded=True) for c in on_target if not c.backend.is_stand_in]
    with runner.writing_below(RECORDING) as folder:
        disown_stale_results(folder, {cell.scenario for cell in cells})
        runner.say(f"recording what your jobs use on torch {target}")
        runner.run([cell for cell in cells if not cell.scenario.built_in])
        if (of_the_jobs := Reach.of(folder.state, target)).gaps:
            return of_the_jobs
        runner.say("recording what the catalogue uses")
        runner.run([cell for cell in cells if cell.scenario.built_in and not cell.lists_checks])
        listers = [cell for cell in cells if cell.scenario.built_in and cell.lists_checks]
        for scenario in dict.fromkeys(cell.scenario for cell in listers):
            _record_listed(runner, [cell for cell in listers if cell.scenario is scenario], target)
        left = [cell for cell in folder.state.cells.values() if cell.pending]
        folder.plan(records.not_run(cell, "not-needed", _LEFT_OUT, optional=True) for cell in left)
        return Reach.of(folder.state, target)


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
        elif cell.lists_checks and (
            subjects := [s for r in reaches for s in r.subjects_reached(row.scenario)]
        ):
            found.append(_narrowed(cell, list(dict.fromkeys(subjects))))
    return found


def _record_listed(runner: Runner, listers: list[Cell], target: str) -> None:
    """Record one of a sweep's checks for each subject, and the others only where a job uses that subject."""
    listers, checks = sorted(listers, key=lambda cell: cell.world_size), list[Cell]()
    while listers and not checks:
        checks = runner.list_checks([listers.pop(0)])
    runner.run(list({_subject(check): check for check in reversed(checks)}.values())[::-1])
    if checks and (
        subjects := Reach.of(runner.folder.state, target).subjects_in_use(checks[0].scenario.name)
    ):
        runner.run([check for check in checks if _subject(check) in subjects])
        runner.run([_narrowed(lister, subjects) for lister in listers])


def _subject(check: Cell) -> str | None:
    return check.params.get(check.scenario.definition.group_by or "")


def _narrowed(lister: Cell, subjects: list[str]) -> Cell:
    name = lister.scenario.definition.group_by
    return replace(lister, only={name: subjects}) if name else lister
