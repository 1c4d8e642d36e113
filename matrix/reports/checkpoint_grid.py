"""Writers down and readers across, with the kinds of checkpoint that fare alike folded into one grid."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from tabulate import tabulate

from matrix.core.place import ScenarioName
from matrix.core.text import printable, side_by_side, without_incidentals, wrap
from matrix.core.verdicts import Verdict
from matrix.reports.excerpts import excerpt
from matrix.spec.handoff import WRITER, without_the_writer
from matrix.store.decisions import Change, ChangeKind
from matrix.store.results import CellResult, Run
from matrix.upgrade.questions.work import reads_as_its_writer_does

CORNER = "writer \\ reader"
_MAX_CAUSE = 600
_ON_PYTHONS = (
    "* The two builds differ in their Python, so this may come from Python, and not from torch. "
    "Try --source pypi."
)
_Causes = dict[str, tuple[int, str]]  # by what stays the same in its message: a number, and an example
_WORDS = {Verdict.PASSED: "loads", Verdict.NOT_APPLICABLE: "-", Verdict.UNSUPPORTED: "refused"}


@dataclass(frozen=True)
class Square:
    text: str
    verdict: Verdict  # for its colour
    cell_id: str = field(compare=False, default="")


@dataclass(frozen=True)
class Grid:
    title: str
    readers: list[str]
    rows: dict[str, list[Square]]  # by writer

    def texts(self) -> list[list[str]]:
        return [[writer, *(each.text for each in squares)] for writer, squares in self.rows.items()]


@dataclass(frozen=True)
class Grids:
    all: list[Grid]
    causes: list[str]  # a square's number counts in these, from 1
    scenarios: set[str]

    @property
    def footnotes(self) -> list[str]:
        texts = (square.text for grid in self.all for row in grid.rows.values() for square in row)
        return [_ON_PYTHONS] if any("*" in text for text in texts) else []


def grids_of(run: Run, changes: Mapping[str, Change], labels: Collection[str] | None = None) -> Grids:
    """`labels`: only among these torches."""
    rows: dict[tuple[str, str], dict[tuple[str, str], list[CellResult]]] = {}
    for cell in run.cells:
        writer = cell.params.get(WRITER)
        if writer and run.about(cell.scenario).handoff and (not labels or {writer, cell.torch} <= {*labels}):
            name = ScenarioName(cell.scenario)
            axes = name.family, f"{cell.backend}, world size {cell.world_size}"
            kind = " ".join(without_the_writer(cell.params).values()) or name.variant
            rows.setdefault(axes, {}).setdefault((name, kind), []).append(cell)
    found, causes = Grids([], [], set()), _Causes()
    for (family, where), kinds in rows.items():
        alike: list[tuple[Grid, list[str]]] = []
        for (scenario, kind), cells in kinds.items():
            if len(cells) > 1 and any(cell.verdict.ran for cell in cells):
                found.scenarios.add(scenario)
                grid = _grid(cells, changes, causes)
                if grid not in (each for each, _ in alike):
                    alike.append((grid, []))
                next(names for each, names in alike if each == grid).append(kind)
        for grid, names in alike:
            title = f"{family} ({where})" + (f": {', '.join(names)}" if any(names) else "")
            found.all.append(Grid(title, grid.readers, grid.rows))
    found.causes.extend(text for _, text in causes.values())
    return found


def _grid(cells: list[CellResult], changes: Mapping[str, Change], causes: _Causes) -> Grid:
    own = {cell.torch: cell for cell in cells if cell.params[WRITER] == cell.torch}
    squares = {
        (c.params[WRITER], c.torch): _square(c, own.get(c.params[WRITER], c), changes.get(c.id), causes)
        for c in cells
    }
    writers, readers = (list(dict.fromkeys(pair[side] for pair in squares)) for side in (0, 1))
    absent = Square(Verdict.UNTESTED.value, Verdict.UNTESTED)
    return Grid("", readers, {w: [squares.get((w, reader), absent) for reader in readers] for w in writers})


def _square(cell: CellResult, own: CellResult, change: Change | None, causes: _Causes) -> Square:
    """`own`: the cell in which the writer reads that checkpoint itself."""
    verdict = cell.verdict
    text = _WORDS.get(verdict, "fails" if verdict.fails and verdict is not Verdict.FLAKY else verdict.value)
    if verdict is Verdict.PASSED and change and change.metric and cell.params[WRITER] != cell.torch:
        is_unjudged = change.change is ChangeKind.UNJUDGED
        text, verdict = ("not judged", Verdict.UNTESTED) if is_unjudged else ("differs", Verdict.REPRODUCED)
    elif verdict is Verdict.PASSED and cell is not own and not reads_as_its_writer_does(cell, own):
        text, verdict = "not judged", Verdict.UNTESTED
    elif verdict.fails and verdict is not Verdict.UNSUPPORTED:
        text += f" ({_number_of_its_cause(cell, causes)})"
        text += "*" if "other-python" in cell.note_codes else ""
    return Square(f"{text} !" if cell.is_surprise and not change else text, verdict, cell.id)


def _number_of_its_cause(cell: CellResult, causes: _Causes) -> int:
    text = re.sub(r"^rank \d+: ", "", cell.cause.summary()) if cell.cause else cell.reason or ""
    text = f"While writing: {text}" if all(attempt.stage == "write" for attempt in cell.attempts) else text
    return causes.setdefault(without_incidentals(text), (len(causes) + 1, excerpt(text, _MAX_CAUSE)))[0]


def render(grids: Grids) -> str:
    blocks = [f"{wrap(grid.title)}\n{_table(grid)}" for grid in grids.all]
    causes = [wrap(f"({number}) {cause}", "", "    ") for number, cause in enumerate(grids.causes, 1)]
    return "\n\n".join(filter(None, [*blocks, "\n".join([*causes, *map(wrap, grids.footnotes)])]))


def _table(grid: Grid) -> str:
    rows = [list(map(printable, row)) for row in [[CORNER, *grid.readers], *grid.texts()]]

    def draw(columns: list[int]) -> str:
        return tabulate(
            [[row[at] for at in (0, *columns)] for row in rows], "firstrow", disable_numparse=True
        )

    return "\n\n".join(side_by_side(list(range(1, len(rows[0]))), draw))
