"""Which changes the user's waivers accept."""

from collections.abc import Iterator, Sequence

from matrix.spec.numbers import WORK
from matrix.spec.waivers import Waiver
from matrix.store.decisions import Change, ChangeKind
from matrix.upgrade.question import Finding
from matrix.upgrade.sides import Side


class Waivers:
    def __init__(self, waivers: Sequence[Waiver], after: Side) -> None:
        self._selectors = [
            (each, each.selector([place.params for place in after.cells if place.scenario == each.scenario]))
            for each in waivers
        ]

    def accepting(self, finding: Finding) -> Waiver | None:
        """What could not be judged is accepted only for a test or a metric that a waiver names."""
        cell = finding.pair.new
        for waiver, selector in self._selectors:
            if not finding.is_drift:
                accepts = WORK in (waiver.metric or ()) and (finding.metric == WORK or finding.is_of_work)
            elif waiver.metric:
                accepts = finding.metric in waiver.metric
            else:
                names_the_test = cell.is_a_check and [*cell.params][-1] in waiver.params
                accepts = names_the_test or finding.kind is not ChangeKind.UNJUDGED
            if accepts and selector.covers(cell.place):
                return waiver
        return None

    def unused(self, changes: Sequence[Change]) -> Iterator[Waiver]:
        waived = [change for change in changes if change.waived]
        for waiver, selector in self._selectors:
            meant = (change for change in waived if not waiver.metric or change.metric in waiver.metric)
            if not any(selector.covers(change.place) for change in meant):
                yield waiver
