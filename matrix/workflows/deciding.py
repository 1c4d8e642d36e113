"""Decide about one target whose cells have run, and run them again wherever that could rest on luck."""

from collections.abc import Sequence
from dataclasses import dataclass

from matrix.engine.runner import Runner
from matrix.planning.cells import Cell
from matrix.spec.waivers import Waiver
from matrix.upgrade.decision import assess
from matrix.upgrade.evidence import Manner, Request
from matrix.upgrade.reach.links import Reach
from matrix.upgrade.sides import Side
from matrix.workflows.compare import Decided
from matrix.workflows.evidence import gather
from matrix.workflows.looking_ahead import look_ahead


@dataclass
class Deciding:
    """It works in whichever folder the runner is writing to."""

    runner: Runner
    cells: list[Cell]  # of both sides
    old: str
    target: str
    waivers: Sequence[Waiver]
    reach: Reach | None = None
    is_a_variation: bool = False  # of the target, of which only the decision is wanted

    def settled(self) -> Decided:
        """Gather attempts until the decision stands."""
        if not self.is_a_variation or any(cell.options.strict for cell in self.cells):
            look_ahead(self.runner, self.cells, self.old, self.target)
        gather(self.runner, self.requests)
        return self._decided

    def traced(self) -> Decided:
        """Then gather the runs that find its causes. After a Ctrl-C, `so_far` still holds the decision."""
        if self._wants_traces:
            gather(self.runner, lambda: self.requests(for_traces=True))
        return self._decided

    @property
    def so_far(self) -> Decided:
        return self._decided

    def requests(self, for_traces: bool = False) -> list[Request]:
        """Decide on the attempts so far, and return the runs that are still wanted."""
        run, path = self.runner.folder.state.as_run(), self.runner.folder.path
        after = Side(run, self.target, path)
        qualification, requests = assess(Side(run, self.old, path), after, self.waivers, self.reach)
        self._decided = Decided(qualification, after, path)
        self._wants_traces = any(each.manner is Manner.TRACE for each in requests)
        return [each for each in requests if (each.manner is Manner.TRACE) is for_traces]
