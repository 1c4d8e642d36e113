"""Stored cells as the entries of a table of expectations."""

from collections.abc import Iterable

from matrix.core.place import STAND_IN, ScenarioName
from matrix.core.verdicts import Verdict
from matrix.judging.outcomes import OutcomeKind, outcome_of
from matrix.spec.conditions import Release, is_prerelease, release_of
from matrix.spec.expectations import Ending, Row, Table
from matrix.store.results import CellResult

_ENDINGS = {
    OutcomeKind.PASSED: Ending.PASS,
    OutcomeKind.NOTHING: Ending.PASS,
    OutcomeKind.REFUSED: Ending.REFUSED,
    OutcomeKind.BUG_ERROR: Ending.ERROR,
    OutcomeKind.BUG_CRASH: Ending.CRASH,
    OutcomeKind.BUG_HANG: Ending.HANG,
    OutcomeKind.BUG_WRONG: Ending.WRONG,
    OutcomeKind.CRASH: Ending.CRASH,  # a documented error, and another rank's crash
}


def ending_of(cell: CellResult) -> Ending | None:
    """None if it did not run, or failed in a way that its scenario does not describe."""
    if not cell.verdict.ran or any(each.verdict is Verdict.OTHER_FAILURE for each in cell.attempts):
        return None
    return _together(_ENDINGS[kind] for kind in map(outcome_of, cell.attempts) if kind in _ENDINGS)


def is_a_fault(cell: CellResult) -> bool:
    """Whether its documented bug showed, if only once."""
    return any(attempt.verdict is Verdict.REPRODUCED for attempt in cell.attempts)


def _together(endings: Iterable[Ending]) -> Ending | None:
    found = set(endings)
    if len({ending.verdict for ending in found}) > 1:
        return Ending.FLAKY
    return next((ending for ending in Ending if ending in found), None)


def row_of(cell: CellResult) -> Row:
    return Row.of(ScenarioName(cell.scenario).variant, cell.backend, cell.world_size, cell.nodes, cell.params)


def release_under(cell: CellResult) -> Release | None:
    """None for a nightly or a release candidate, which does not speak for its release."""
    version = cell.torch_version
    return release_of(version) if version and not is_prerelease(version) else None


def table_of(cells: Iterable[CellResult]) -> Table:
    """Tabulate how the cells ended. Those that disagree about one place make it flaky."""
    table: Table = {}
    for cell in cells:
        if cell.backend != STAND_IN and (release := release_under(cell)) and (ending := ending_of(cell)):
            endings = table.setdefault(row_of(cell), {})
            endings[release] = _together([ending, endings.get(release, ending)]) or ending
    return table
