"""The known faults that no job reaches. They are only in the recording, but a reader may look for them."""

from pathlib import Path

from matrix.core.errors import InputError
from matrix.judging.endings import is_a_fault
from matrix.store.decisions import Qualification
from matrix.store.folder import RECORDING, load_run
from matrix.store.results import CellResult, Run
from matrix.upgrade.reach.exposure import is_only_on_record


def unreached_faults(run: Run, qualification: Qualification | None, folder: Path) -> list[CellResult]:
    """Return their cells, with their logs' names relative to the run's own folder."""
    if not (qualification and qualification.reach and qualification.reach.not_reached):
        return []
    try:
        recording = load_run(folder / RECORDING)
    except InputError:  # the results were shared without it
        return []
    own, labels = {cell.id for cell in run.cells}, run.labels  # it recorded any other targets too
    faults = [
        cell
        for cell in recording.cells
        if cell.id not in own and cell.torch in labels and run.about(cell.scenario).built_in
        if is_a_fault(cell) or is_only_on_record(cell)
    ]
    for rank in (rank for cell in faults for attempt in cell.attempts for rank in attempt.ranks):
        rank.log = rank.log and f"{RECORDING}/{rank.log}"
    return faults
