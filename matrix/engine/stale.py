"""Results of an earlier run that the user's linked files have since overtaken."""

from collections.abc import Iterable

from matrix.spec.in_place import has_changed
from matrix.spec.scenario import Scenario
from matrix.store.folder import RunFolder


def disown_stale_results(folder: RunFolder, scenarios: Iterable[Scenario]) -> None:
    """By the time of the run's last entry, so that what the job itself wrote there does not count."""
    stored = [cell for cell in folder.state.cells.values() if cell.attempts and not cell.part_of]
    ran = {cell.scenario for cell in stored}
    stale = {
        each.name
        for each in scenarios
        if each.project and each.name in ran
        if any(has_changed(path, folder.last_written) for path in each.project.targets.values())
    }
    if stale:
        folder.plan(
            each.model_copy(update={"fingerprint": None}) for each in stored if each.scenario in stale
        )
