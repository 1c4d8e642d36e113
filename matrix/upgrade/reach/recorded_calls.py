"""What each job, catalogue entry and check was seen to use."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from matrix.core.grouping import grouped
from matrix.core.observation import Use
from matrix.core.place import STAND_IN, Params, ScenarioName
from matrix.core.verdicts import Verdict
from matrix.spec.handoff import without_the_writer
from matrix.store.results import Attempt, CellResult


class ScenarioRow(NamedTuple):
    """A scenario with one value of each param, on every torch, backend and world size."""

    scenario: ScenarioName
    params: Params

    @classmethod
    def of(cls, scenario: str, params: dict[str, str]) -> "ScenarioRow":
        return cls(ScenarioName(scenario), Params(without_the_writer(params)))


@dataclass
class RecordedCalls:
    row: ScenarioRow
    cells: list[CellResult]

    @cached_property
    def uses(self) -> list[Use]:
        recordings = (attempt.recording for attempt in self._attempts if attempt.recording)
        return list(dict.fromkeys(use for each in recordings for use in each.uses))

    @property
    def ran(self) -> bool:
        return any(map(_ran, self.cells))

    @property
    def verdicts(self) -> set[Verdict]:
        return {cell.verdict for cell in self.cells}

    @property
    def gap(self) -> str | None:
        """Why it may use more than was seen. A cell that nobody asked for, and could not run, is no gap."""
        for cell in self.cells:
            if cell.verdict in (Verdict.INFRA_ERROR, Verdict.UNTESTED) and not (cell.optional or _ran(cell)):
                return cell.reason
        return next((a.recording.gap for a in self._attempts if a.recording and a.recording.gap), None)

    @property
    def _attempts(self) -> list[Attempt]:
        return [
            each for cell in self.cells for last in cell.attempts for each in (last.writing, last) if each
        ]


def _ran(cell: CellResult) -> bool:
    """A stand-in leaves a cell untested, but shows its calls."""
    return cell.verdict.ran or (
        cell.backend == STAND_IN and cell.verdict is Verdict.UNTESTED and bool(cell.attempts)
    )


def by_row(cells: Iterable[CellResult]) -> list[RecordedCalls]:
    """One for each row and torch."""
    rows = grouped(((ScenarioRow.of(cell.scenario, cell.params), cell.torch), cell) for cell in cells)
    return [RecordedCalls(row, members) for (row, _), members in rows.items()]
