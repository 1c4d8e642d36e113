"""Scan the code of the user's jobs during a qualification, and keep what is found in the run folder."""

import json

from matrix.core.digests import digest
from matrix.core.errors import InfraError, InputError, Untestable
from matrix.core.grouping import grouped
from matrix.engine.runner import Runner
from matrix.planning.cells import Cell
from matrix.planning.scans import code_of
from matrix.planning.software import software_of
from matrix.store.ahead import Scan, load_scan, scan_path
from matrix.store.folder import make_folder, write_whole
from matrix.store.masking import masked


def look_ahead(runner: Runner, cells: list[Cell], old: str, target: str) -> None:
    """A job is scanned once both of its sides have been built."""
    built = {each.part_of or each.id for each in runner.folder.state.cells.values() if each.build}
    jobs = grouped((cell.scenario.name, cell) for cell in cells if not cell.scenario.built_in)
    for job, own in jobs.items():
        before, after = (
            [c for c in own if c.torch.label == side and c.id in built] for side in (old, target)
        )
        path = scan_path(runner.folder.path, job, old, target)
        fingerprint = digest(sorted({cell.fingerprint for cell in before + after}))
        if (stored := load_scan(path)) and stored.fingerprint == fingerprint and not stored.failure:
            continue
        path.unlink(missing_ok=True)
        if before and after and before[0].torch.key != after[0].torch.key:
            runner.say(f"scanning the code of {job} for what torch {target} changes")
            scan = _scan(runner, before[0], after).model_copy(update={"fingerprint": fingerprint})
            make_folder(path.parent)
            write_whole(path, json.dumps(masked(scan.model_dump(), runner.folder.redactor)))


def _scan(runner: Runner, old: Cell, on_target: list[Cell]) -> Scan:
    alike = {software_of(cell): cell for cell in on_target}
    try:
        return Scan.of(*(runner.scan(code_of(cell), old.torch, each) for each, cell in alike.items()))
    except (InfraError, InputError, Untestable) as error:
        return Scan(failure=str(error))
