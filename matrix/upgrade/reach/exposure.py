"""A qualification in which the catalogue gates only where a job reaches it."""

from collections.abc import Iterator

from matrix.core.grouping import grouped
from matrix.core.text import counted, some_of
from matrix.judging.endings import is_a_fault
from matrix.store.decisions import Change, Exposure, Qualification, ReachSummary
from matrix.upgrade.reach.links import Reach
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
    others = [": ".join(filter(None, cause)) for cause in reach.known_faults if cause not in reached]
    not_covered = [_PATHS]
    if unknown := reach.entries_that_could_not_run:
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
    if link := reach.link_to(row):
        return change.model_copy(update={"reached": True, "calls": link.calls, "at": link.at})
    is_a_list = bool(after.run.about(row.scenario).listed_params) and not change.params
    if reach.may_gate(row) or is_a_list:
        return change
    return change.model_copy(update={"reached": False, "effect": "go", "waived": False, "waiver": None})


def _exposure(reach: Reach, after: Side) -> Iterator[Exposure]:
    """Yield each fault that a job reaches once, however many cells show it."""
    faults = ((ScenarioRow.of(c.scenario, c.params), c) for c in after.cells.values() if is_a_fault(c))
    linked = ((reach.cause_of(row), (cell, link)) for row, cell in faults if (link := reach.link_to(row)))
    for members in grouped(linked).values():
        first, link = max(members, key=lambda each: each[0].quiet)  # a silent fault is the one to know of
        cells = list(dict.fromkeys([first.id, *(cell.id for cell, _ in members)]))
        yield Exposure(scenario=first.scenario, params=first.params, cells=cells, **vars(link))
