"""The faults in a run. All the checks of one operator or call that fail in one way are one finding."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from matrix.core.grouping import grouped
from matrix.core.place import ScenarioName
from matrix.core.text import counted, listed, some_of, wrap
from matrix.judging.endings import ending_of, is_a_fault, row_of
from matrix.reports.ranges import in_order, spans, version_under
from matrix.spec.conditions import dotted, release_of
from matrix.spec.expectations import SILENT, Ending, Row, Table
from matrix.store.results import CellResult, Run

WORDS = {
    Ending.WRONG: "wrong answer",
    Ending.CRASH: "crash",
    Ending.HANG: "hang",
    Ending.ERROR: "error",
    Ending.FLAKY: "flaky",
    Ending.REFUSED: "refusal",
    Ending.PASS: "pass",
}
_SUBJECTS_NAMED, _CAUSES_SHOWN = 12, 2
_NUMBERS = re.compile(r"[\W\d_]+")
_FIRST_RANK = re.compile(r"^rank \d+: ")  # where all fail, which one was first is chance


@dataclass
class Fault:
    scenario: str
    subject: str  # empty, unless its scenario has a `group_by`
    ending: Ending
    cells: list[CellResult]

    @property
    def name(self) -> str:
        return f"{self.scenario}: {self.subject}" if self.subject else self.scenario


def faults_among(cells: Iterable[CellResult], run: Run) -> list[Fault]:
    """The worst kinds first."""
    found = grouped(
        ((cell.scenario, cell.params.get(run.about(cell.scenario).group_by or "", ""), ending), cell)
        for cell in cells
        if is_a_fault(cell) and (ending := ending_of(cell))
    )
    return [Fault(*key, found[key]) for key in sorted(found, key=lambda k: (list(Ending).index(k[2]), k[:2]))]


def in_brief(faults: list[Fault]) -> list[str]:
    """A line for each kind of fault in one scenario."""
    return [
        f"{WORDS[ending]} in {some_of(names, _SUBJECTS_NAMED if ending in SILENT else 3)}"
        for ending, names in grouped((fault.ending, fault.subject) for fault in faults).items()
    ]


class History:
    """How each check ended on each torch: by the run, or else by its scenario's expectations."""

    def __init__(self, run: Run, tables: Mapping[str, Table]) -> None:
        self._checks: dict[tuple[str, Row], dict[str, Ending]] = {
            (name, row): {dotted(release): ending for release, ending in endings.items()}
            for name, table in tables.items()
            for row, endings in table.items()
            if row.variant == ScenarioName(name).variant
        }
        for cell in run.cells:
            if ending := ending_of(cell):
                self._checks.setdefault((cell.scenario, row_of(cell)), {})[version_under(cell)] = ending

    def of(self, cell: CellResult) -> dict[str, Ending]:
        return self._checks[cell.scenario, row_of(cell)]

    def in_words(self, cells: Iterable[CellResult]) -> str:
        """For several checks, each torch counts with the worst that they did on it."""
        worst: dict[str, Ending] = {}
        for version, ending in (item for cell in cells for item in self.of(cell).items()):
            worst[version] = min(ending, worst.get(version, ending), key=list(Ending).index)
        tried = in_order(worst)
        having = {ending: {each for each in tried if worst[each] is ending} for ending in Ending}
        return "; ".join(f"{WORDS[each]} on {spans(hits, tried)}" for each, hits in having.items() if hits)


def plainest_first(fault: Fault, history: History) -> list[CellResult]:
    """One cell for each check: on the newest torch, with the fewest ranks, and the most on record."""

    def order(cell: CellResult) -> tuple[list[int], int, int]:
        newest = [-part for part in release_of(version_under(cell)) or ()]
        return newest, cell.world_size, -len(history.of(cell))

    found: dict[Row, CellResult] = {}
    for cell in sorted(fault.cells, key=order):
        found.setdefault(row_of(cell), cell)
    return list(found.values())


def describe(fault: Fault, history: History) -> str:
    checks = plainest_first(fault, history)
    sizes = listed(sorted({cell.world_size for cell in checks}))
    backends = listed(dict.fromkeys(cell.backend for cell in checks))
    title = f"{fault.name} ({counted(len(checks), 'check')}; {backends}, world size {sizes})"
    causes: dict[str, str] = {}  # one operator can have several faults, as in its result and its gradient
    for text in (cell.cause.summary() for cell in checks if cell.cause):
        causes.setdefault(_NUMBERS.sub("", text), _FIRST_RANK.sub("", text))
    details = [*list(causes.values())[:_CAUSES_SHOWN], history.in_words(checks)]
    return "\n".join(
        [wrap(title, "  ", "      "), *(wrap(d, "    ", "      ", lines=4) for d in details if d)]
    )
