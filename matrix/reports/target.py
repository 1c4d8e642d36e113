"""The part of a run that a qualification decided about."""

from pathlib import Path

from matrix.core.errors import InputError
from matrix.core.grouping import grouped
from matrix.spec.handoff import WRITER
from matrix.store.decisions import SEVERITY, Change, ChangeKind, Exposure, Qualification, load_qualification
from matrix.store.results import Run
from matrix.upgrade.sides import Side, labels_named


def target_side(run: Run, qualification: Qualification) -> Side:
    """Empty where `compare` left its decision beside a run that lacks the target."""
    sides = (Side(run, label) for label in reversed(run.labels))
    return next((side for side in sides if side.name == qualification.to), Side(run, ""))


def without_other_targets(run: Run, qualification: Qualification | None) -> Run:
    """Leave out the cells that this answer does not judge, since one that passed may yet be no-go."""
    if not qualification or run.options.get("command") != "qualify" or len(run.labels) <= 2:
        return run
    others = {
        each for each in run.labels if Side(run, each).name not in (qualification.from_, qualification.to)
    }
    return run.only(cell for cell in run.cells if others.isdisjoint([cell.torch, cell.params.get(WRITER)]))


def answer_about(wanted: str, run: Run, qualification: Qualification | None, folder: Path) -> Qualification:
    """Of one of the run's targets, named as `--to` would name it."""
    if qualification is None:
        raise InputError(f"{folder}: holds no answer, so it has no target '{wanted}'")
    files = {each.to: each.file for each in qualification.targets}
    targets = list(files) or [qualification.to]
    named = [wanted] if wanted in targets else [Side(run, label).name for label in labels_named(run, wanted)]
    if len(found := [name for name in targets if name in named]) != 1:
        raise InputError(f"{folder}: has no single target '{wanted}'; it holds {', '.join(targets)}")
    if found == [qualification.to]:
        return qualification
    path = folder / files[found[0]]
    if not (answer := load_qualification(path.parent)):
        raise InputError(f"{path}: is missing")
    return answer


def changes_by_cell(qualification: Qualification | None) -> dict[str, Change]:
    return _worst_by_cell(qualification.changes if qualification else [])


def all_changes_by_cell(qualification: Qualification | None) -> dict[str | None, list[Change]]:
    """The worst first."""
    changes = sorted(qualification.changes if qualification else [], key=lambda each: -SEVERITY[each.effect])
    return grouped(((change.from_ if change.going_back else change.to).id, change) for change in changes)


def changes_by_checkpoint(qualification: Qualification | None) -> dict[str, Change]:
    """Leave out the numbers that differed before the checkpoint was written, since it is not to blame."""
    changes, causes = (qualification.changes, qualification.causes) if qualification else ([], [])
    return _worst_by_cell(
        [c for c in changes if not (c.metric and c.cause is not None and causes[c.cause].stage == "write")]
    )


def _worst_by_cell(changes: list[Change]) -> dict[str, Change]:
    """The worst of each cell, by its id. That cell is the target's, unless the old side is what fails."""
    changes = sorted(
        reversed(changes),
        key=lambda change: (SEVERITY[change.effect], change.change is not ChangeKind.UNJUDGED),
    )
    sides = ((change.from_ if change.going_back else change.to, change) for change in changes)
    return {side.id: change for side, change in sides if side.id}


def exposure_by_cell(qualification: Qualification | None) -> dict[str, Exposure]:
    return {key: each for each in (qualification.exposure if qualification else []) for key in each.cells}


def describe(change: Change) -> str:
    waiver = f", waived: {change.waiver}" if change.waived else ""
    waiver += ", but no job reaches it" if change.reached is False else ""
    if change.metric or change.going_back:
        return change.change.value + (f" in {change.metric}" if change.metric else "") + waiver
    return f"{change.change.value} ({change.before_and_now}){waiver}"
