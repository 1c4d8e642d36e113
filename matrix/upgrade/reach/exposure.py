"""A qualification in which the catalogue gates only where a job reaches it."""

from collections.abc import Iterator

from matrix.core.grouping import grouped
from matrix.core.text import counted, some_of
from matrix.core.verdicts import Verdict
from matrix.judging.endings import is_a_fault
from matrix.store.decisions import Change, ChangeKind, Exposure, Qualification, ReachSummary
from matrix.store.results import CellResult
from matrix.upgrade.pairs import Pair
from matrix.upgrade.reach.links import FaultName, Reach
from matrix.upgrade.reach.recorded_calls import ScenarioRow
from matrix.upgrade.sides import Side

_PATHS = "paths of your jobs that this run did not take, since reach covers only those that it took"


def described(qualification: Qualification, reach: Reach, after: Side) -> Qualification:
    """Add which known faults the jobs reach, and what that does not cover."""
    if reach.gaps:
        warnings = [f"{gap}, so nothing is excused, and the whole catalogue gates" for gap in reach.gaps]
        return qualification.model_copy(update={"warnings": [*warnings, *qualification.warnings]})
    exposure = list(_exposure(reach, after))
    reached = {reach.cause_of(ScenarioRow.of(each.scenario, each.params)) for each in exposure}
    others = [": ".join(filter(None, cause)) for cause in _known_faults(reach, after) if cause not in reached]
    not_covered = [_PATHS]
    if unknown := _entries_that_could_not_run(reach, after):
        not_covered.append(
            f"{counted(len(unknown), 'catalogue scenario')} that cannot run here ({some_of(unknown, 1)})"
        )
    update = {
        "exposure": exposure,
        "reach": ReachSummary(jobs=reach.jobs, not_reached=others),
        "not_covered": [*not_covered, *qualification.not_covered],
    }
    return qualification.model_copy(update=update)


def judged(change: Change, reach: Reach, after: Side) -> Change:
    """Say whether a job reaches the change, and excuse it if none does."""
    if reach.gaps:
        return change
    row = ScenarioRow.of(change.scenario, change.params)
    is_refused = change.to.verdict is Verdict.UNSUPPORTED
    if link := reach.link_to(row, is_refused):
        return change.model_copy(update={"reached": True, "calls": link.calls, "at": link.at})
    is_a_list = bool(after.run.about(row.scenario).listed_params) and not change.params
    if reach.may_gate(row, is_refused) or is_a_list:
        return change
    return change.model_copy(update={"reached": False, "effect": "go", "waived": False, "waiver": None})


def needs_no_more_runs(change: Change, pair: Pair) -> bool:
    """Whether no job reaches it, or it is a fix that a job reaches and the catalogue has on record."""
    is_on_record = all(cell.verdict is cell.expected for cell in (pair.old, pair.new))
    return change.reached is False or (
        bool(change.reached) and change.change is ChangeKind.FIX and is_on_record
    )


def _exposure(reach: Reach, after: Side) -> Iterator[Exposure]:
    """Yield each fault that a job reaches once, however many cells show it."""
    faults = ((ScenarioRow.of(c.scenario, c.params), c) for c in after.cells.values() if is_a_fault(c))
    linked = ((reach.cause_of(row), (cell, link)) for row, cell in faults if (link := reach.link_to(row)))
    for members in grouped(linked).values():
        first, link = max(members, key=lambda each: each[0].quiet)  # a silent fault is the one to know of
        cells = list(dict.fromkeys([first.id, *(cell.id for cell, _ in members)]))
        yield Exposure(scenario=first.scenario, params=first.params, cells=cells, **vars(link))


def is_only_on_record(cell: CellResult) -> bool:
    """Whether it stands in a recording for a fault that the catalogue claims, and that no job reaches."""
    return cell.said_to_fail and cell.reason_code == "not-needed"


def _catalogue_cells(reach: Reach, after: Side) -> list[CellResult]:
    own = (cell for cell in after.cells.values() if after.run.about(cell.scenario).built_in)
    return list({cell.id: cell for cell in (*reach.catalogue_cells, *own)}.values())


def _known_faults(reach: Reach, after: Side) -> list[FaultName]:
    faults = (cell for cell in _catalogue_cells(reach, after) if is_a_fault(cell) or is_only_on_record(cell))
    return list(dict.fromkeys(reach.cause_of(ScenarioRow.of(cell.scenario, cell.params)) for cell in faults))


def _entries_that_could_not_run(reach: Reach, after: Side) -> list[str]:
    wanted = (cell for cell in _catalogue_cells(reach, after) if cell.reason_code != "not-needed")
    families = grouped((cell.place.scenario.family, cell.verdict) for cell in wanted)
    return [
        name
        for name, verdicts in families.items()
        if Verdict.UNTESTED in verdicts and not any(each.ran for each in verdicts)
    ]
