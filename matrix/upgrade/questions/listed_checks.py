"""Checks that only one side lists, as for an operator whose sample inputs changed. They are not compared."""

from collections import Counter
from collections.abc import Iterator

from matrix.core.text import counted, some_of
from matrix.core.verdicts import Verdict
from matrix.judging.endings import ending_of
from matrix.spec.expectations import SILENT
from matrix.store.decisions import Change, ChangeKind, ComparedCell
from matrix.store.results import CellResult
from matrix.upgrade.sides import Side


def only_in(column: Side, other: Side) -> list[CellResult]:
    return [
        column.cells[place]
        for lister, places in column.listed.items()
        if lister in other.listed
        for place in places
        if place not in other.cells
    ]


def not_covered(before: Side, after: Side) -> list[str]:
    cells = [*only_in(before, after), *only_in(after, before)]
    counts = Counter(cell.scenario for cell in cells)
    return [f"{counted(count, 'check')} of {name} that only one side lists" for name, count in counts.items()]


def warnings(before: Side, after: Side) -> list[str]:
    failing = [cell for cell in only_in(after, before) if ending_of(cell) in SILENT]
    names = list(dict.fromkeys(after.run.about(cell.scenario).subject(cell.params) for cell in failing))
    text = f"a wrong answer, crash or hang in {counted(len(failing), 'check')} that only the target lists"
    return [f"{text} ({some_of(names)}); `matrix findings` shows them"] if failing else []


def too_few_in_common(before: Side, after: Side) -> Iterator[Change]:
    """Other scenarios cannot speak for one that compared next to nothing."""
    for lister, places in after.listed.items():
        fewest = min(len(places), len(before.listed.get(lister, ())))
        common = sum(place in before.cells for place in places)
        if 2 * common < fewest:
            yield Change(
                scenario=lister.scenario,
                params=lister.params,
                backend=lister.backend,
                world_size=lister.world_size,
                change=ChangeKind.UNJUDGED,
                from_=ComparedCell(id=None, verdict=Verdict.UNTESTED),
                to=ComparedCell(id=None, verdict=Verdict.UNTESTED),
                effect="incomplete",
                detail=f"only {common:,} of the target's {counted(len(places), 'check')} are on both sides",
            )
