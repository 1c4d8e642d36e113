"""Run a variation of the target in a folder inside the run's own, with all that it does not touch reused."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from matrix.core.grouping import grouped
from matrix.core.place import Place
from matrix.engine.runner import Runner
from matrix.engine.stale import disown_stale_results
from matrix.environments.request import TorchRequest
from matrix.planning.cells import Cell
from matrix.planning.moves import Ran
from matrix.spec.handoff import without_the_writer
from matrix.spec.scenario import Scenario
from matrix.spec.waivers import Waiver
from matrix.store.folder import RunFolder
from matrix.upgrade.decision import assess
from matrix.upgrade.reach.links import Reach
from matrix.upgrade.sides import Side
from matrix.workflows.compare import Decided
from matrix.workflows.deciding import Deciding

Vary = Callable[[Scenario, TorchRequest], TorchRequest]  # it keeps the target's label


@dataclass
class Variation:
    runner: Runner
    origin: RunFolder  # the run's own
    old: str
    target: str
    vary: Vary
    waivers: Sequence[Waiver]

    def varied(self, cells: list[Cell]) -> list[Cell]:
        """Always new cells, since a runner begins each only once."""

        def of(cell: Cell, torch: TorchRequest) -> TorchRequest:
            return self.vary(cell.scenario, torch) if torch.label == self.target else torch

        return [replace(c, torch=of(c, c.torch), writer=c.writer and of(c, c.writer)) for c in cells]

    def run(self, varied: list[Cell], reach: Reach | None = None) -> Deciding:
        folder = self.runner.folder
        for row in grouped((row_of(cell.place), cell) for cell in varied).values():
            for cell in self._reusable(row):
                if not _speaks_for(folder, cell):
                    folder.copy_from(self.origin, cell.id)
        self.runner.run(varied)
        return Deciding(self.runner, varied, self.old, self.target, self.waivers, reach, is_a_variation=True)

    def at_first_sight(self, reach: Reach | None) -> Decided:
        """On the attempts so far, which may leave it in doubt."""
        run, path = self.runner.folder.state.as_run(), self.runner.folder.path
        before, after = Side(run, self.old, path), Side(run, self.target, path)
        return Decided(assess(before, after, self.waivers, reach).qualification, after, path)

    def _reusable(self, row: list[Cell]) -> list[Cell]:
        """Beside a cell that changes, the others run again to hand a checkpoint over or to be timed."""
        same = [cell for cell in row if _speaks_for(self.origin, cell)]
        if same == row:
            return row
        stored = self.origin.state.cells
        return [c for c in same if not c.writer and not any(each.alone for each in stored[c.id].attempts)]


@contextlib.contextmanager
def variation(
    runner: Runner, name: str, cells: list[Cell], target: str, vary: Vary, waivers: Sequence[Waiver]
) -> Iterator[Variation]:
    """`cells`: of both sides, as they were planned. Meanwhile the runner writes to that folder."""
    origin, old = runner.folder, next(cell.torch.label for cell in cells if cell.torch.label != target)
    with runner.writing_below(name) as folder:
        disown_stale_results(folder, {cell.scenario for cell in cells})
        yield Variation(runner, origin, old, target, functools.cache(vary), waivers)


def _speaks_for(folder: RunFolder, cell: Cell) -> bool:
    return getattr(folder.state.cells.get(cell.id), "fingerprint", None) == cell.fingerprint


def row_of(place: Place) -> Place:
    return replace(place.without("torch"), params=without_the_writer(place.params))


def no_go_cells(runner: Runner, cells: list[Cell], decided: Decided) -> list[Cell]:
    """Both sides' cells at the places that are no-go."""
    stored, changes = runner.folder.state.cells, decided.qualification.changes
    failed = (stored[c.to.id] for c in changes if c.effect == "no-go" and c.to.id in stored)
    rows = {row_of(stored.get(each.part_of or "", each).place) for each in failed}
    return [cell for cell in cells if row_of(cell.place) in rows]


def as_they_ran(runner: Runner, cells: list[Cell], target: str) -> tuple[dict[str, Ran], dict[str, Ran]]:
    """For the old side and for the target, by scenario: a cell, and the build that it got."""
    builds = {c.part_of or c.id: c.build for c in reversed(runner.folder.state.cells.values()) if c.build}
    sides: tuple[dict[str, Ran], dict[str, Ran]] = {}, {}
    for cell in cells:
        if build := builds.get(cell.id):
            sides[cell.torch.label == target].setdefault(cell.scenario.name, Ran(cell, build))
    return sides
