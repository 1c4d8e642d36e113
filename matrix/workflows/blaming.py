"""After a job's no-go, run it in environments between the two sides, to find which move is to blame."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from matrix.core.digests import digest
from matrix.core.grouping import grouped
from matrix.core.place import Place
from matrix.core.text import some_of
from matrix.engine.runner import Runner
from matrix.engine.stale import disown_stale_results
from matrix.environments.request import TorchRequest
from matrix.planning.between import asked_of, between
from matrix.planning.cells import Cell
from matrix.planning.moves import Ran, differences, moves_between
from matrix.spec.handoff import without_the_writer
from matrix.spec.waivers import Waiver
from matrix.store.decisions import TORCH, BlameRun
from matrix.store.folder import BLAME
from matrix.store.results import Build
from matrix.upgrade.blame.outcome import Answer, outcome_of, why_incomplete
from matrix.upgrade.blame.search import MAX_RUNS, conclude, next_to_try
from matrix.workflows.compare import Decided
from matrix.workflows.deciding import Deciding

logger = logging.getLogger(__name__)


def with_blame(runner: Runner, cells: list[Cell], decided: Decided, waivers: Sequence[Waiver]) -> Decided:
    """The decision is saved already, and stands however this ends."""
    searches: list[_Search] = []
    end: Literal["limit", "stopped", "failed"] = "limit"
    try:
        for own in _no_go_cells(runner, cells, decided):
            searches += filter(None, [_Search.of(runner, own, decided, waivers)])
        for search in searches:
            search.run()
    except KeyboardInterrupt:
        end = "stopped"
    except Exception as error:
        logger.debug("the search for the move to blame failed", exc_info=True)
        runner.say(f"the search for the change to blame failed: {error}")
        end = "failed"
    blame = [conclude(each.job, each.moves, each.runs, end) for each in searches]
    return decided._replace(qualification=decided.qualification.model_copy(update={"blame": blame})).saved()


def _no_go_cells(runner: Runner, cells: list[Cell], decided: Decided) -> list[list[Cell]]:
    """For each of the user's scenarios, both sides' cells at the places that are no-go."""
    stored, changes = runner.folder.state.cells, decided.qualification.changes
    failed = (stored[c.to.id] for c in changes if c.effect == "no-go" and c.to.id in stored)
    rows = {_row_of(stored.get(each.part_of or "", each).place) for each in failed}
    own = (cell for cell in cells if not cell.scenario.built_in and _row_of(cell.place) in rows)
    return list(grouped((cell.scenario, cell) for cell in own).values())


def _row_of(place: Place) -> Place:
    return replace(place.without("torch"), params=without_the_writer(place.params))


def _build_of(runner: Runner, cell: Cell) -> Build | None:
    results = (each for each in runner.folder.state.cells.values() if cell.id in (each.id, each.part_of))
    return next((each.build for each in results if each.build), None)


def _as_it_ran(runner: Runner, cells: list[Cell], is_the_target: bool, label: str) -> Ran | None:
    own = (cell for cell in cells if (cell.torch.label == label) is is_the_target)
    return next((Ran(cell, build) for cell in own if (build := _build_of(runner, cell))), None)


class _Search:
    """For one job."""

    def __init__(
        self,
        runner: Runner,
        cells: list[Cell],
        old: Ran,
        target: Ran,
        answer: Answer,
        waivers: Sequence[Waiver],
    ) -> None:
        self._runner, self._cells, self._old, self._target = runner, cells, old, target
        self._answer, self._waivers = answer, waivers
        self.job, self.moves = str(old.cell.scenario.name), moves_between(old, target)
        first = BlameRun(asked=asked_of(old, target, self.moves), outcome="no-go", folder=".")
        self.runs = [self._with_what_moved(first, target)]

    @classmethod
    def of(
        cls, runner: Runner, cells: list[Cell], decided: Decided, waivers: Sequence[Waiver]
    ) -> "_Search | None":
        old, target = (_as_it_ran(runner, cells, side, decided.target.label) for side in (False, True))
        if not (old and target and {each.name for each in moves_between(old, target)} - {TORCH}):
            return None
        return cls(runner, cells, old, target, (decided.qualification, decided.target.run), waivers)

    def run(self) -> None:
        while len(self.runs) <= MAX_RUNS and (asked := next_to_try(self.moves, self.runs)):
            self._runner.say(
                f"{self.job} is no-go; to find what is to blame, moving only {some_of(asked)} "
                f"(run {len(self.runs)} of at most {MAX_RUNS}; Ctrl-C keeps the answer)"
            )
            self.runs.append(self._try(asked))

    def _try(self, asked: list[str]) -> BlameRun:
        runner, own = self._runner, self._runner.folder
        torch = between(self._old, self._target, self.moves, asked)
        cells = [_with_target(cell, torch) for cell in self._cells]
        name = f"{BLAME}/{digest(self.job, asked)[:8]}"
        reused = list(filter(self._can_be_reused, cells))
        with runner.writing_below(name) as folder:
            disown_stale_results(folder, [self._old.cell.scenario])
            for cell in reused:
                if getattr(folder.state.cells.get(cell.id), "fingerprint", None) != cell.fingerprint:
                    folder.copy_from(own, cell.id)
            runner.run(cells)
            labels = self._old.cell.torch.label, torch.label
            decided = Deciding(runner, cells, *labels, self._waivers, is_a_variation=True).settled()
            answer = decided.qualification, decided.target.run
            ran = _as_it_ran(runner, cells, True, torch.label)
        outcome = outcome_of(answer, self._answer) if ran else "incomplete"
        detail = why_incomplete(*answer) if outcome == "incomplete" else None
        run = BlameRun(asked=asked, outcome=outcome, detail=detail, folder=name)
        return self._with_what_moved(run, ran) if ran else run

    def _can_be_reused(self, cell: Cell) -> bool:
        """The old side must run again to hand a checkpoint over, or to take turns at being timed."""
        is_timed = any(each.alone for each in self._runner.result(cell).attempts)
        return cell.torch.label == self._old.cell.torch.label and not cell.writer and not is_timed

    def _with_what_moved(self, run: BlameRun, ran: Ran) -> BlameRun:
        found = differences(self._old, ran)
        moved = [each.name for each in self.moves if each in found]
        return run.model_copy(update={"moved": moved, "also": [m for m in found if m not in self.moves]})


def _with_target(cell: Cell, torch: TorchRequest) -> Cell:
    """Always a new cell, since a runner begins each only once."""
    reader, writer = (
        torch if each and each.label == torch.label else each for each in (cell.torch, cell.writer)
    )
    return replace(cell, torch=reader or cell.torch, writer=writer)
