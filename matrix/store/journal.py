"""The append-only record of a run. Cut at any byte, it still reads as the run up to there."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from matrix.core.errors import InputError
from matrix.core.verdicts import Verdict
from matrix.store.compact import cell_from, many_cells
from matrix.store.results import FORMAT, CellResult, Run, RunInfo

JOURNAL = "journal.jsonl"
CELL = '{"cell": '
START = b'{"run":{"format"'  # without white space


@dataclass
class State:
    """A line is {"run": …}, {"plan": [cell, …]}, {"cell": …}, {"drop": [id, …]} or {"pin": [key, lock]}."""

    info: RunInfo = field(default_factory=RunInfo)
    cells: dict[str, CellResult] = field(default_factory=dict)
    pins: dict[str, Any] = field(default_factory=dict)
    whole_bytes: int = 0
    _with_checks: set[str | None] = field(default_factory=set)

    def plan(self, cells: list[CellResult]) -> None:
        """The checks that a cell ran go with its old result."""
        if ids := {cell.id for cell in cells} & self._with_checks:
            for check in [cell for cell in self.cells.values() if cell.part_of in ids]:
                del self.cells[check.id]
        for cell in cells:
            self.record(cell)

    def record(self, cell: CellResult) -> None:
        self.cells[cell.id] = cell
        self._with_checks.add(cell.part_of)

    def drop(self, ids: list[str]) -> None:
        for key in ids:
            self.cells.pop(key, None)

    def as_run(self) -> Run:
        """Make the run. A cell that only ran checks is shown as those, unless it has numbers of its own."""
        measured = {name for name, about in self.info.scenarios.items() if about.asks_for_numbers}
        suites = {cell.part_of for cell in self.cells.values() if cell.scenario not in measured}
        shown = [
            cell
            for cell in self.cells.values()
            if cell.id not in suites or cell.verdict is not Verdict.PASSED
        ]
        return Run.model_construct(**dict(self.info), cells=shown)


def check_format(found: object, path: Path) -> None:
    if not isinstance(found, int):
        raise InputError(f"{path}: not written by matrix: it has no format number")
    if found > FORMAT:
        raise InputError(
            f"{path}: has format {found}, from a newer torch-dist-matrix; this one reads {FORMAT}"
        )


class _Planned(NamedTuple):
    """Most planned cells get a result further on, so one is read in full only if it has none at the end."""

    id: str
    part_of: str | None
    data: dict[str, Any]
    line: int


def read(path: Path, with_cells: bool = True) -> State:
    state, start, number = State(), CELL.encode(), 0
    with path.open("rb") as file, many_cells():
        try:
            for number, line in enumerate(file, 1):
                if not line.endswith(b"\n"):
                    break  # the write that was under way
                if with_cells and line.startswith(start):
                    state.record(cell_from(line[len(start) : line.rindex(b"}")]))
                elif with_cells or not line.startswith((start, b'{"plan"')):
                    _apply(state, json.loads(line), path, number)
                state.whole_bytes += len(line)
            stored: dict[str, Any] = state.cells
            for key, cell in stored.items():
                if type(cell) is _Planned:
                    number = cell.line
                    stored[key] = cell_from(json.dumps(cell.data))
        except (ValueError, TypeError, AttributeError, KeyError):
            raise InputError(f"{path}:{number}: this line is damaged; delete it to read the rest") from None
    return state


def _apply(state: State, entry: dict[str, Any], path: Path, line: int) -> None:
    if "run" in entry:
        check_format(entry["run"].get("format"), path)
        state.info = RunInfo.model_validate(entry["run"])
    if "pin" in entry:
        state.pins[entry["pin"][0]] = entry["pin"][1]
    if "drop" in entry:
        state.drop(entry["drop"])
    if "cell" in entry:
        state.record(cell_from(json.dumps(entry["cell"])))
    if "plan" in entry:
        planned: list[Any] = [_Planned(cell["id"], cell.get("part_of"), cell, line) for cell in entry["plan"]]
        state.plan(planned)
