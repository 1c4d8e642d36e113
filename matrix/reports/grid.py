"""Scenarios down and torch builds across, with the backends and world sizes that agree folded."""

from collections import Counter
from dataclasses import dataclass

from matrix.core.grouping import grouped
from matrix.core.verdicts import Verdict
from matrix.store.results import CellResult, Run

_MAX_LISTED_PARAMS = 4  # beyond it, a scenario's combinations are counted instead
_Entry = tuple[tuple[str, str, int], ...]  # (word, short word, cells) for each verdict


@dataclass(frozen=True)
class GridRow:
    name: str
    backends: str
    world_sizes: str
    entries: tuple[_Entry, ...]  # one for each torch
    counted: bool

    def texts(self, short: bool = False, separator: str = ", ") -> list[str]:
        return [
            separator.join(
                (f"{count} " if self.counted else "") + (brief if short else word)
                for word, brief, count in entry
            )
            for entry in self.entries
        ]


def _words(cell: CellResult) -> tuple[str, str]:
    word, brief = cell.verdict.value, cell.verdict.short
    if cell.verdict is Verdict.FLAKY:
        word, brief = f"flaky {cell.hits} of {len(cell.attempts)}", f"{cell.hits}/{len(cell.attempts)}"
    elif cell.verdict is Verdict.NOT_APPLICABLE:
        word = brief
    elif cell.verdict is Verdict.PASSED and not cell.checked:
        word, brief = "finished", "ran"
    mark = " !" if cell.is_surprise else ""
    return word + mark, brief + mark


def rows_of(run: Run) -> list[GridRow]:
    rows, labels = [], run.labels
    for scenario, cells in run.by_scenario.items():
        by_name: dict[str, list[CellResult]] = {}
        for cell in cells:
            if len(by_name) <= _MAX_LISTED_PARAMS:  # a sweep has too many to name each
                by_name.setdefault(cell.name, []).append(cell)
        is_counted = len(by_name) > _MAX_LISTED_PARAMS
        for name, members in ({str(scenario): cells} if is_counted else by_name).items():
            rows += _fold(name, members, labels, is_counted)
    return rows


def _fold(name: str, cells: list[CellResult], labels: list[str], counted: bool) -> list[GridRow]:
    places, best = (
        grouped(((cell.backend, cell.world_size), cell) for cell in cells),
        max(map(interest, cells)),
    )
    alike = grouped(
        (tuple(_entry([cell for cell in members if cell.torch == label]) for label in labels), place)
        for place, members in places.items()
        if max(map(interest, members)) == best
    )
    return [
        GridRow(name, ",".join(backends), ",".join(map(str, sorted(sizes))), entries, counted)
        for entries, spots in alike.items()
        for sizes, backends in grouped((tuple(own), each) for each, own in grouped(spots).items()).items()
    ]


def interest(cell: CellResult) -> int:
    """What did not run gets a row only when nothing else has one, or the bug is said to show there."""
    if cell.verdict is Verdict.NOT_APPLICABLE:
        return 0
    return 1 if cell.verdict is Verdict.UNTESTED and not cell.said_to_fail else 2


def _entry(cells: list[CellResult]) -> _Entry:
    order = list(Verdict)
    counts = Counter(map(_words, sorted(cells, key=lambda cell: order.index(cell.verdict))))
    return tuple((word, brief, count) for (word, brief), count in counts.items())
