"""Which catalogue entries and checks the user's jobs reach, by what the jobs were recorded to use."""

from collections.abc import Iterable
from dataclasses import dataclass

from matrix.core.grouping import grouped
from matrix.core.observation import Use
from matrix.core.place import Params
from matrix.store.journal import State
from matrix.store.results import CellResult, Marks, Run
from matrix.upgrade.reach.features import features_of
from matrix.upgrade.reach.marks import EVERY_JOB, Mark, key_of, marks_in, of_a_check
from matrix.upgrade.reach.recorded_calls import RecordedCalls, ScenarioRow, by_row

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
        self._uses = {use: features_of(use) for part in parts for use in part.uses}
        self._all_features = Mark().union(*self._uses.values())
        self._own_features = Mark().union(*(each for use, each in self._uses.items() if use.kind != "inner"))

    @property
    def gap(self) -> str | None:
        cells = [cell for part in self._parts for cell in part.cells if not cell.is_a_check]
        if reason := next(filter(None, (part.gap for part in self._parts)), None):
            return reason
        if any(cell.verdict.fails and not _only_in_teardown(cell) for cell in cells):
            return "it did not run to its end"
        return None if self._uses else "it was not seen to call torch.distributed"

    def link(self, marks: list[Mark], with_inner_calls: bool) -> SharedCalls | None:
        features = self._all_features if with_inner_calls else self._own_features
        shared = Mark().union(*(mark for mark in marks if mark <= features))
        if not shared:
            return None
        uses = sorted((use for use, own in self._uses.items() if own & shared), key=_plainest_first)
        closest = {next(use for use in uses if each in self._uses[use]) for each in shared}
        named = [use for use in uses if use in closest]
        return SharedCalls(self.name, list(dict.fromkeys(use.name for use in named)), named[0].at)


def _plainest_first(use: Use) -> tuple[bool, ...]:
    """The user's own line before torch's, and `fully_shard` before the policy that it takes."""
    return use.at is None, use.kind == "inner", use.module == "torch", use.name[0].isupper()


def _only_in_teardown(cell: CellResult) -> bool:
    return cell.cause is not None and cell.cause.phase == "teardown"


class Reach:
    def __init__(self, run: Run, cells: Iterable[CellResult]) -> None:
        """`cells`: those of the recording. Its scenarios carry their stored marks, or are among these."""
        self._run, recorded = run, by_row(cells)
        entries = [each for each in recorded if run.about(each.row.scenario).built_in]
        own = (each for each in recorded if not run.about(each.row.scenario).built_in)
        parts = grouped((str(each.row.scenario), each) for each in own)
        self._jobs, self.jobs = [_Job(*each) for each in parts.items()], list(parts)
        self.gaps = [f"{job.name} could not be recorded ({job.gap})" for job in self._jobs if job.gap]
        self.gaps += [] if self._jobs else ["no job was recorded on the target"]
        self.catalogue_cells = [cell for each in entries for cell in each.cells]
        self._entries, self._marks = entries, marks_in(run, entries)
        for name, about in run.scenarios.items():
            self._marks[name] = self._marks.get(name, {}) | about.marks
        self._seen_in_part = {each.row for each in entries if each.gap}
        self._links: dict[tuple[ScenarioRow, bool], SharedCalls | None] = {}

    @classmethod
    def of(cls, recording: State, target: str) -> "Reach":
        return cls(recording.as_run(), [cell for cell in recording.cells.values() if cell.torch == target])

    def cause_of(self, row: ScenarioRow) -> FaultName:
        about = self._run.about(row.scenario)
        return (row.scenario, about.subject(row.params)) if about.group_by else (row.scenario.family, "")

    def link_to(self, row: ScenarioRow, is_refused: bool = False) -> SharedCalls | None:
        """`is_refused`: the target cleanly refuses it."""
        if (key := (row, is_refused)) not in self._links:
            about, marks = self._run.about(row.scenario), self._marks_of(row)
            asked = of_a_check(marks, row.params, is_refused) if about.listed_params else [*map(Mark, marks)]
            # A sweep tries a call as anyone would make it, so it speaks of torch's own calls too.
            links = (job.link(asked, with_inner_calls=about.group_by is not None) for job in self._jobs)
            self._links[key] = next(filter(None, links), None)
        return self._links[key]

    def may_gate(self, row: ScenarioRow, is_refused: bool = False) -> bool:
        """Whether it may block. It is excused only if it has marks, and the jobs lack something of each."""
        if not self._run.about(row.scenario).built_in or row in self._seen_in_part:
            return True
        if self._run.about(row.scenario).listed_params and not self._marks.get(row.scenario):
            return any(e.row.scenario == row.scenario and e.ran for e in self._entries)  # its listing failed
        return self._marks_of(row) == EVERY_JOB or self.link_to(row, is_refused) is not None

    def subjects_reached(self, lister: ScenarioRow) -> list[str]:
        """Those of a script's own list that a job reaches in some placement, such as its operators."""
        about = self._run.about(lister.scenario)
        name = about.group_by or ""
        subjects = (key.partition(f"{name}=")[2] for key in self._marks.get(lister.scenario, {}))
        rows = {
            each: ScenarioRow(lister.scenario, Params(lister.params, **{name: each})) for each in subjects
        }
        return [subject for subject, row in rows.items() if subject and self.may_gate(row)]

    def _marks_of(self, row: ScenarioRow) -> Marks:
        return self._marks.get(row.scenario, {}).get(key_of(self._run.about(row.scenario), row.params), [])
