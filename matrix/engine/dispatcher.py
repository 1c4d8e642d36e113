"""Keep the cluster fed: cells grouped by what they share, the next environment readied meanwhile."""

import asyncio
import contextlib
import itertools
from collections.abc import Awaitable, Callable, Container, Coroutine, Hashable
from typing import Any
from weakref import WeakKeyDictionary

from matrix.core.errors import InfraError, Untestable
from matrix.engine.context import RunContext
from matrix.planning.cells import Cell
from matrix.planning.steps import Step, steps_of

_CELLS_IN_HAND_PER_CORE = 8
_MAX_CELLS_IN_HAND = 2048


class Dispatcher:
    def __init__(self, context: RunContext, fresh: bool, batches: Container[Cell] = ()) -> None:
        """`batches`: the cells that each stand for many. Few of those are enough to fill the cluster."""
        self._context, self._fresh, self._batches = context, fresh, batches

    async def run(self, cells: list[Cell], work: Callable[[Cell], Awaitable[None]]) -> None:
        cells = sorted(cells, key=lambda cell: cell.torch_is_extra)  # few cells must not hold up the rest
        kinds = {gpu: [cell for cell in cells if cell.backend.needs_gpus == gpu] for gpu in (True, False)}
        # An old release takes one core a minute or more to unpack, so it must not wait behind the others.
        lanes = [[cell for cell in cells if cell.torch_is_extra == is_extra] for is_extra in (False, True)]
        building = [asyncio.create_task(self._build_in_order(lane)) for lane in lanes]
        try:
            await all_or_none([self._feed(gpu, some, work) for gpu, some in kinds.items() if some])
        finally:
            for task in building:
                task.cancel()

    def _own_step(self, cell: Cell) -> Step:
        return steps_of(cell, self._fresh)[-1]

    def _groups(self, cells: list[Cell]) -> list[list[Cell]]:
        by_torch: dict[str, dict[Hashable, list[Cell]]] = {}
        for cell in cells:
            by_torch.setdefault(cell.torch.label, {}).setdefault(
                self._own_step(cell).fork_server_key, []
            ).append(cell)
        groups = [group for by_server in by_torch.values() for group in by_server.values()]
        return [sorted(group, key=_order_within_a_group) for group in groups]

    async def _feed(self, gpu: bool, cells: list[Cell], work: Callable[[Cell], Awaitable[None]]) -> None:
        groups = self._groups(cells)
        in_hand: set[asyncio.Task[None]] = set()
        weights: WeakKeyDictionary[asyncio.Task[None], int] = WeakKeyDictionary()
        warming: list[asyncio.Task[None]] = []
        try:
            for group, following in itertools.zip_longest(groups, groups[1:]):
                warming = [task for task in warming if not task.done()]
                warming += [
                    asyncio.create_task(self._warm_up(some[0])) for some in (group, following) if some
                ]
                await self._build(group[0])
                for cell in group:
                    while sum(weights[task] for task in in_hand) >= self._capacity():
                        in_hand = await _wait_for_one(in_hand)
                    in_hand.add(task := asyncio.ensure_future(work(cell)))
                    weights[task] = _CELLS_IN_HAND_PER_CORE if cell in self._batches else 1
            while in_hand:
                in_hand = await _wait_for_one(in_hand)
        finally:
            for task in (*in_hand, *warming):
                task.cancel()
        if gpu:
            self._context.scheduler.give_back(gpu=True)

    def _capacity(self) -> int:
        if self._context.scheduler.expects_nodes:  # cells that wait for a node must not crowd out the rest
            return _MAX_CELLS_IN_HAND // 8
        units = sum(node.cores + node.gpus for node in self._context.nodes.alive)
        return min(_MAX_CELLS_IN_HAND, int(max(2, units) * _CELLS_IN_HAND_PER_CORE))

    def _likely_node(self, cell: Cell) -> str | None:
        return next(
            (node.id for node in self._context.nodes.alive if node.slots(cell.backend.needs_gpus)), None
        )

    async def _build_in_order(self, cells: list[Cell]) -> None:
        distinct = {(cell.torch.label, self._own_step(cell).software.packages): cell for cell in cells}
        labels = list(dict.fromkeys(label for label, _ in distinct))
        for cell in sorted(distinct.values(), key=lambda cell: labels.index(cell.torch.label)):
            await self._build(cell)

    async def _build(self, cell: Cell) -> None:
        """Before its cells take slots, which would sit idle through a download."""
        if node := self._likely_node(cell):
            with contextlib.suppress(InfraError, Untestable):
                for step in steps_of(cell):
                    await self._context.environments.provide(self._context.nodes.host(node), step.software)

    async def _warm_up(self, cell: Cell) -> None:
        if node := self._likely_node(cell):
            await self._context.setup.warm_up(self._context.nodes.host(node), self._own_step(cell))


def _order_within_a_group(cell: Cell) -> tuple[bool, str, int]:
    """Put hangs first, since they cost only time, and keep a writer's cells together for its fork server."""
    return not cell.scenario.definition.may_hang, cell.writer.label if cell.writer else "", -cell.world_size


async def _wait_for_one(tasks: set[asyncio.Task[None]]) -> set[asyncio.Task[None]]:
    done, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in done:
        task.result()
    return pending


async def all_or_none(work: list[Coroutine[Any, Any, None]]) -> None:
    tasks = {asyncio.create_task(each) for each in work}
    try:
        while tasks:
            tasks = await _wait_for_one(tasks)
    finally:
        for task in tasks:
            task.cancel()
