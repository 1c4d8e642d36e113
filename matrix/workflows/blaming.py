"""After a job's no-go, run it in environments between the two sides, to find which move is to blame."""

import logging
from collections.abc import Sequence
from typing import Literal

from matrix.core.digests import digest
from matrix.core.grouping import grouped
from matrix.core.text import some_of
from matrix.engine.runner import Runner
from matrix.planning.between import asked_of, between
from matrix.planning.cells import Cell
from matrix.planning.moves import Ran, differences, moves_between
from matrix.spec.waivers import Waiver
from matrix.store.decisions import TORCH, BlameRun
from matrix.store.folder import BLAME
from matrix.upgrade.blame.outcome import Answer, outcome_of, why_incomplete
from matrix.upgrade.blame.search import MAX_RUNS, conclude, next_to_try
from matrix.workflows.compare import Decided
from matrix.workflows.variations import as_they_ran, no_go_cells, variation

logger = logging.getLogger(__name__)


def with_blame(runner: Runner, cells: list[Cell], decided: Decided, waivers: Sequence[Waiver]) -> Decided:
    """The decision is saved already, and stands however this ends."""
    searches: list[_Search] = []
    end: Literal["limit", "stopped", "failed"] = "limit"
    try:
        of_jobs = (cell for cell in no_go_cells(runner, cells, decided) if not cell.scenario.built_in)
        for own in grouped((cell.scenario, cell) for cell in of_jobs).values():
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
        sides = as_they_ran(runner, cells, decided.target.label)
        old, target = (side.get(cells[0].scenario.name) for side in sides)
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
        torch, name = (
            between(self._old, self._target, self.moves, asked),
            f"{BLAME}/{digest(self.job, asked)[:8]}",
        )
        with variation(self._runner, name, self._cells, torch.label, lambda *_: torch, self._waivers) as own:
            decided = own.run(cells := own.varied(self._cells)).settled()
            ran = as_they_ran(self._runner, cells, torch.label)[1].get(self.job)
        answer = decided.qualification, decided.target.run
        outcome = outcome_of(answer, self._answer) if ran else "incomplete"
        detail = why_incomplete(*answer) if outcome == "incomplete" else None
        run = BlameRun(asked=asked, outcome=outcome, detail=detail, folder=name)
        return self._with_what_moved(run, ran) if ran else run

    def _with_what_moved(self, run: BlameRun, ran: Ran) -> BlameRun:
        found = differences(self._old, ran)
        moved = [each.name for each in self.moves if each in found]
        return run.model_copy(update={"moved": moved, "also": [m for m in found if m not in self.moves]})
