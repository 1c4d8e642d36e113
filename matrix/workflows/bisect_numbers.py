"""For a bisection: whether a release's metrics differ from those of the oldest release that passes."""

from collections.abc import Sequence

from matrix.core.verdicts import Verdict
from matrix.engine.runner import Runner
from matrix.planning.cells import Cell
from matrix.upgrade.measures import NumberFinding
from matrix.upgrade.pairs import Pair
from matrix.upgrade.sides import Side


class MetricReader:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._worst: dict[Cell, NumberFinding | None] = {}

    def settle(self, tried: Sequence[Cell]) -> None:
        """Of one row, oldest first. Repeats them until noise is told from change."""
        passing = [cell for cell in tried if self._runner.result(cell).verdict is Verdict.PASSED]
        for cell in passing:
            pair = list(dict.fromkeys([passing[0], cell]))
            while (found := self._compare(passing[0], cell)) and self._runner.repeat(pair, found.wanted):
                pass
            self._worst[cell] = found

    def differs(self, cell: Cell) -> bool | None:
        """None: it cannot be told."""
        found = self._worst.get(cell)
        return False if found is None else True if found.effect == "no-go" else None

    def detail(self, cell: Cell) -> str | None:
        return found.detail if (found := self._worst.get(cell)) else None

    def _compare(self, base: Cell, cell: Cell) -> NumberFinding | None:
        from matrix.upgrade.curves import compare_metrics  # numpy is slow to import

        folder = self._runner.folder
        run = folder.state.as_run()
        pairing = Pair(self._runner.result(base), self._runner.result(cell), run.about(cell.scenario.name))
        columns = (Side(run, each.torch.label, folder.path) for each in (base, cell))
        worse = [found for found, _ in compare_metrics(pairing, *columns) if found.effect != "go"]
        return max(worse, key=lambda found: found.effect == "no-go", default=None)
