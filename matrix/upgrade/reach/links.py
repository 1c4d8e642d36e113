"""Which catalogue entries and checks the user's jobs reach, by what each was recorded to use."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from matrix.core.grouping import grouped
from matrix.core.observation import Use
from matrix.core.verdicts import Verdict
from matrix.judging.endings import is_a_fault
from matrix.store.journal import State
from matrix.store.results import CellResult, Run
from matrix.upgrade.reach.distinctive_calls import Catalogue
from matrix.upgrade.reach.recorded_calls import Feature, Features, RecordedCalls, ScenarioRow, features_of

FaultName = tuple[str, str]  # an entry, or a sweep and one of its operators or calls


@dataclass(frozen=True)
class SharedCalls:
    job: str
    calls: list[str]
    at: str | None


class _Job:
    def __init__(self, name: str, parts: list[RecordedCalls]) -> None:
        """`parts`: one for each of its tests, or for each value of its params."""
        self.name, self._parts = name, parts
        self.uses = list(dict.fromkeys(use for part in parts for use in part.uses))
        self.with_inner_calls = features_of(self.uses)
        self.features: Features = frozenset().union(*(part.features for part in parts))

    @property
    def gap(self) -> str | None:
        cells = [cell for part in self._parts for cell in part.cells if not cell.is_a_check]
        if reason := next(filter(None, (part.gap for part in self._parts)), None):
            return reason
        if any(cell.verdict.fails and not _only_in_teardown(cell) for cell in cells):
            return "it did not run to its end"
        return None if self.uses else "it was not seen to call torch.distributed"

    def link(self, entry: RecordedCalls, shared: list[Feature]) -> SharedCalls:
        def likeness(use: Use) -> tuple[bool, bool, int, int]:
            order = shared.index(Feature(use.module, use.name))
            return use.at is not None, use.kind != "inner", -order, len(features_of([use]) & entry.features)

        closest = max((use for use in self.uses if Feature(use.module, use.name) in shared), key=likeness)
        names = [each.name for each in shared if each in entry.features]
        return SharedCalls(self.name, list(dict.fromkeys([closest.name, *names])), closest.at)


def _has_operators(features: Features) -> bool:
    return any(not each.module for each in features)


def _only_in_teardown(cell: CellResult) -> bool:
    return cell.cause is not None and cell.cause.phase == "teardown"


class Reach:
    def __init__(self, run: Run, cells: Iterable[CellResult]) -> None:
        """`cells`: those of the recording."""
        self._run, rows = run, grouped((ScenarioRow.of(cell.scenario, cell.params), cell) for cell in cells)
        recorded = {row: RecordedCalls(row, members) for row, members in rows.items()}
        self._entries = {row: each for row, each in recorded.items() if run.about(row.scenario).built_in}
        parts = grouped(
            (str(row.scenario), each) for row, each in recorded.items() if row not in self._entries
        )
        self._jobs, self.jobs = [_Job(*each) for each in parts.items()], list(parts)
        self.gaps = [f"{job.name} could not be recorded ({job.gap})" for job in self._jobs if job.gap]
        self.gaps += [] if self._jobs else ["no job was recorded on the target"]
        self._catalogue = Catalogue((self.cause_of(row), each) for row, each in self._entries.items())
        self._links: dict[ScenarioRow, SharedCalls | None] = {}

    @classmethod
    def of(cls, recording: State, target: str) -> "Reach":
        return cls(recording.as_run(), [cell for cell in recording.cells.values() if cell.torch == target])

    def cause_of(self, row: ScenarioRow) -> FaultName:
        about = self._run.about(row.scenario)
        return (row.scenario, about.subject(row.params)) if about.group_by else (row.scenario.family, "")

    def link_to(self, row: ScenarioRow) -> SharedCalls | None:
        if row not in self._links:
            self._links[row] = self._link_to(self._entries[row]) if row in self._entries else None
        return self._links[row]

    def may_gate(self, row: ScenarioRow) -> bool:
        """Whether it may block. It is excused only if recorded whole, with something that the jobs lack."""
        about, entry = self._run.about(row.scenario), self._entries.get(row)
        if not about.built_in or self.link_to(row):
            return True
        if entry is None or not (entry.ran or entry.gap):
            return False
        if about.listed_params and not row.params:
            return bool(entry.gap) or not entry.passed
        if entry.is_listed and not entry.gap and not _has_operators(entry.features):
            return any(_has_operators(job.features) for job in self._jobs)
        return bool(entry.gap) or self._catalogue.has_only_everyday_calls(entry)

    def subjects_in_use(self, scenario: str) -> list[str]:
        """Those of a sweep with a call that a job has too, in whatever way."""
        found = (
            self.cause_of(row)[1]
            for row, entry in self._entries.items()
            if row.scenario == scenario and row.params
            if any(self._catalogue.in_common(entry, job.with_inner_calls) for job in self._jobs)
        )
        return list(dict.fromkeys(found))

    def subjects_reached(self, scenario: str) -> list[str]:
        rows = (row for row in self._entries if row.scenario == scenario and row.params)
        return list(dict.fromkeys(self.cause_of(row)[1] for row in rows if self.may_gate(row)))

    @cached_property
    def known_faults(self) -> list[FaultName]:
        """Those that the recording met, and those on record for the checks that it left out."""

        def shows(cell: CellResult) -> bool:
            is_left_out = cell.verdict is Verdict.UNTESTED and cell.part_of is not None
            return is_a_fault(cell) or (is_left_out and cell.said_to_fail)

        rows = (row for row, entry in self._entries.items() if any(map(shows, entry.cells)))
        return list(dict.fromkeys(map(self.cause_of, rows)))

    @property
    def entries_that_could_not_run(self) -> list[str]:
        ran = {row.scenario.family for row, entry in self._entries.items() if entry.ran}
        untested = (
            row.scenario.family
            for row, entry in self._entries.items()
            if any(cell.verdict is Verdict.UNTESTED for cell in entry.cells)
        )
        return [name for name in dict.fromkeys(untested) if name not in ran]

    def _link_to(self, entry: RecordedCalls) -> SharedCalls | None:
        # A sweep tries a call as anyone would make it, so it also speaks of those that torch makes for a job.
        is_a_sweep = self._run.about(entry.row.scenario).group_by is not None
        if entry.is_listed and not _has_operators(entry.features):  # it ended before DTensor saw its operator
            return None
        for job in self._jobs:
            features = job.with_inner_calls if is_a_sweep else job.features
            shared = self._catalogue.in_common(entry, features)
            if shared and not self._catalogue.excuses(entry, features, shared):
                return job.link(entry, shared)
        return None
