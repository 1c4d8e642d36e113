"""Do both sides list the same checks? One that only one side lists is not compared."""

from collections import Counter
from collections.abc import Iterator

from matrix.core.text import counted, some_of
from matrix.core.verdicts import Verdict
from matrix.judging.endings import ending_of
from matrix.spec.expectations import SILENT
from matrix.store.decisions import ChangeKind
from matrix.store.results import CellResult
from matrix.upgrade.pairs import Comparison, Pair
from matrix.upgrade.question import Answer, Caveat, Finding, NotCovered, Question
from matrix.upgrade.sides import Side, only_listed_by


def answer(comparison: Comparison) -> Iterator[Answer]:
    before, after = comparison.before, comparison.after
    new = only_listed_by(after, before)
    for name, count in Counter(cell.scenario for cell in [*only_listed_by(before, after), *new]).items():
        yield NotCovered(f"{counted(count, 'check')} of {name} that only one side lists")
    if failing := [cell for cell in new if ending_of(cell) in SILENT]:
        names = list(dict.fromkeys(after.run.about(cell.scenario).subject(cell.params) for cell in failing))
        text = f"a wrong answer, crash or hang in {counted(len(failing), 'check')} that only the target lists"
        yield Caveat(f"{text} ({some_of(names)}); `matrix findings` shows them")
    yield from _too_few_in_common(before, after)


def _too_few_in_common(before: Side, after: Side) -> Iterator[Finding]:
    """Find the scenarios that compared next to nothing. Others cannot speak for them."""
    for lister, places in after.listed.items():
        common = sum(place in before.cells for place in places)
        if 2 * common < min(len(places), len(before.listed.get(lister, ()))):
            axes = {name: getattr(lister, name) for name in ("scenario", "params", "backend", "world_size")}
            absent = CellResult(id="", torch="", verdict=Verdict.UNTESTED, **axes)
            pair = Pair(absent, absent, after.run.about(lister.scenario))
            detail = f"only {common:,} of the target's {counted(len(places), 'check')} are on both sides"
            yield Finding(pair, "incomplete", ChangeKind.UNJUDGED, detail)


QUESTION = Question("listed_checks", "Regressions", answer)
