"""For a bisection: whether a release's metrics differ from those of the oldest release that passes."""

from collections.abc import Iterator, Sequence

from matrix.core.verdicts import Verdict
from matrix.engine.runner import Runner
from matrix.planning.cells import Cell
from matrix.upgrade.evidence import Request, to_settle
from matrix.upgrade.pairs import Comparison, Pair
from matrix.upgrade.question import Finding
from matrix.upgrade.questions import metrics
from matrix.upgrade.sides import Side


class MetricReader:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._worst: dict[Cell, Finding | None] = {}

    def compare(self, tried: Sequence[Cell]) -> Iterator[Request]:
        """Compare the cells of one row, oldest first, and ask for what would tell noise from change."""
        folder, results = self._runner.folder, {cell: self._runner.result(cell) for cell in tried}
        run, passing = folder.state.as_run(), [c for c in tried if results[c].verdict is Verdict.PASSED]
        for cell in passing:
            pair = Pair(results[passing[0]], results[cell], run.about(cell.scenario.name))
            before, after = (Side(run, each.torch.label, folder.path) for each in (passing[0], cell))
            answers = metrics.answer(Comparison(before, after, [pair]))
            worse = [each for each in answers if isinstance(each, Finding) and each.effect != "go"]
            self._worst[cell] = worst = max(worse, key=lambda each: each.effect == "no-go", default=None)
            yield from to_settle(worst) if worst else ()

    def differs(self, cell: Cell) -> bool | None:
        """None: it cannot be told."""
        found = self._worst.get(cell)
        return False if found is None else True if found.effect == "no-go" else None

    def detail(self, cell: Cell) -> str | None:
        return found.detail if (found := self._worst.get(cell)) else None
