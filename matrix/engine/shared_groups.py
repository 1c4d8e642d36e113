"""Many cells in one process group, check after check. What is in doubt there runs again alone."""

import asyncio
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from matrix.core.errors import InfraError, Untestable
from matrix.core.grouping import grouped
from matrix.core.place import Params
from matrix.core.verdicts import Verdict
from matrix.engine import records
from matrix.engine.cell_run import CellRun
from matrix.engine.context import RunContext
from matrix.engine.dispatcher import all_or_none
from matrix.engine.step_run import StepRunner
from matrix.judging.judge import Outcome
from matrix.planning.capacity import to_reserve
from matrix.planning.cells import Cell
from matrix.planning.steps import shared_step
from matrix.store.results import CellResult

# Results are recorded when a start ends, so its length is what a stopped run loses.
_SECONDS_A_START = 60
_FIRST_CHECKS, _MOST_CHECKS = 50, 3000
_RANKS_A_CORE = 2
_ROUNDS_OF_DEALING = 32


@dataclass(frozen=True)
class Wanted:
    cell: Cell
    attempts: int  # in all
    fresh: bool
    in_doubt: frozenset[str] = frozenset()  # its id, or those of the checks for whose sake it runs again


class Batch:
    """Cells that differ only in their arguments."""

    def __init__(
        self, context: RunContext, wanted: list[Wanted], record: Callable[[Cell, CellResult], None]
    ) -> None:
        self._context, self._record, self._fresh = context, record, wanted[0].fresh
        self._left = deque(wanted)
        self._begun: dict[Cell, CellRun] = {}
        self._lanes = min(self._groups_at_once(wanted[0].cell), math.ceil(len(wanted) / _FIRST_CHECKS))
        self._most = min(_MOST_CHECKS, math.ceil(len(wanted) / self._lanes))
        self._size = _FIRST_CHECKS
        self._idle, self._a_start_ended = self._lanes, asyncio.Event()

    async def run(self) -> None:
        await all_or_none([self._work() for _ in range(self._lanes)])

    def _groups_at_once(self, cell: Cell) -> int:
        """On CPUs one more than fit, to take the place of one that hangs."""
        nodes = self._context.nodes.alive
        need = to_reserve(cell.need, nodes)
        if need.gpu:
            return max(1, sum(node.gpus for node in nodes) // (need.ranks * need.slots_per_rank))
        return int(sum(node.cores for node in nodes) * _RANKS_A_CORE // need.ranks) + 1

    async def _work(self) -> None:
        while self._left or self._idle < self._lanes:
            if not self._left:  # a busy lane may yet hand some back
                self._a_start_ended.clear()
                await self._a_start_ended.wait()
                continue
            taken = self._take()
            self._idle -= 1
            await self._run_together(taken)
            self._idle += 1
            self._a_start_ended.set()

    def _take(self) -> list[Wanted]:
        """The last are dealt out like cards, since checks that end a group tend to be neighbours.

        Many are dealt several at a time, since neighbours also reuse what torch has planned for each other.
        """
        if len(self._left) > self._size:
            return [self._left.popleft() for _ in range(self._size)]
        last = list(self._left)
        at_a_time = math.ceil(len(last) / (self._idle * _ROUNDS_OF_DEALING))
        hands = grouped((at // at_a_time % self._idle == 0, each) for at, each in enumerate(last))
        self._left = deque(hands.get(False, ()))
        return hands[True]

    async def _run_together(self, taken: list[Wanted]) -> None:
        steps = StepRunner(self._context, taken[0].cell, records.blank_result(taken[0].cell))
        if decided := await self._start(steps, [each.cell for each in taken]):
            self._left.extendleft(each for each in reversed(taken) if each.cell.params not in decided)
            self._a_start_ended.set()  # idle lanes need not wait while this one confirms a hang
            await self._settle(steps, [each for each in taken if each.cell.params in decided], decided)
            return
        for each in taken:
            self._finish(each, await self._run_of(each.cell).run(each.attempts, self._fresh))

    async def _start(self, steps: StepRunner, cells: list[Cell]) -> dict[Params, Outcome]:
        """Nothing, if it failed in a way that each of these cells might meet by itself."""
        try:
            (own, *checks), _ = await steps.start(shared_step(cells, self._fresh))
        except (InfraError, Untestable):
            return {}
        asked = {cell.params for cell in cells}
        decided = {outcome.check: outcome for outcome in checks if outcome.check in asked}
        if own.attempt.verdict is not Verdict.PASSED and len(decided) == len(asked):  # as at teardown
            return {}
        if seconds := sum(outcome.attempt.seconds for outcome in decided.values() if not outcome.cut_short):
            self._size = max(1, min(self._most, int(_SECONDS_A_START * len(decided) / seconds)))
        return decided

    async def _settle(self, steps: StepRunner, wanted: list[Wanted], decided: dict[Params, Outcome]) -> None:
        is_spoilt = False
        for each in wanted:
            run, outcome = self._run_of(each.cell), decided[each.cell.params]
            if is_spoilt and run.doubts(outcome):  # a new group is cheaper than one for each victim
                self._left.append(each)
                continue
            result = await run.take_shared(outcome, steps)
            is_spoilt = is_spoilt or run.has_disagreed
            if not result.verdict.ran or len(result.attempts) >= each.attempts:
                self._finish(each, result)
            elif run.has_disagreed or outcome.attempt.verdict is Verdict.UNTESTED:
                self._finish(each, await run.run(each.attempts, self._fresh))
            else:
                self._left.append(each)

    def _run_of(self, cell: Cell) -> CellRun:
        if cell not in self._begun:
            self._begun[cell] = CellRun(self._context, cell, self._context.folder.state.cells[cell.id])
        return self._begun[cell]

    def _finish(self, wanted: Wanted, result: CellResult) -> None:
        del self._begun[wanted.cell]
        self._record(wanted.cell, result)
