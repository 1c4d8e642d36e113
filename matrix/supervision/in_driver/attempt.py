"""One step of an attempt: give each rank its orders, watch them together, stop them together."""

import asyncio
import logging
import time
from collections.abc import Callable

from matrix.errors import InfraError
from matrix.observation import Ending, Observation, RankObservation
from matrix.planning.folders import WorkingFolder
from matrix.planning.steps import Step
from matrix.supervision.in_driver.clock import Clock
from matrix.supervision.in_driver.layout import Layout
from matrix.supervision.in_driver.share import Placement
from matrix.supervision.in_slot.slot import Slot
from matrix.supervision.orders import Heartbeat, RankOrder, Workspace, WorkspaceOrder
from matrix.supervision.remote import Remote, all_of

logger = logging.getLogger(__name__)


async def run_step(
    step: Step,
    folder: WorkingFolder,
    placement: Placement,
    on_idle: Callable[[bool], None] = lambda idle: None,
) -> Observation:
    """`on_idle` hears whether the ranks are only waiting, so that others can have their cores."""
    layout = Layout(step, folder, placement)
    try:
        workspaces = {s: await _open_workspace(s.slots[0], layout.workspace_order(s)) for s in placement}
        observation = await _run_ranks(step, layout.rank_orders(workspaces), on_idle)
        stopped = observation.ending is not Ending.EXITED
        full = await all_of([share.slots[0].call(Slot.close_workspace, stopped) for share in placement])
    except InfraError:
        slots = [slot for share in placement for slot in share.slots]
        await asyncio.gather(*(slot.call(Slot.reset) for slot in slots), return_exceptions=True)
        raise
    if any(full) and observation.failures:
        raise InfraError("the disk with the temporary folder is full")
    return observation


async def _open_workspace(slot: Remote[Slot], order: WorkspaceOrder) -> Workspace:
    while (workspace := await slot.call(Slot.open_workspace, order)) is None:
        pass
    return workspace


async def _run_ranks(
    step: Step, orders: list[tuple[Remote[Slot], RankOrder]], on_idle: Callable[[bool], None]
) -> Observation:
    began = last_beat = time.monotonic()
    seen = await all_of([slot.call(Slot.start, order) for slot, order in orders])
    clock, ending = Clock(step.timeout, step.startup_timeout), None
    while live := [rank for rank, state in enumerate(seen) if isinstance(state, Heartbeat)]:
        slots = [orders[rank][0] for rank in live]
        now = time.monotonic()
        ending = _tick(clock, now - last_beat, seen, step.world_size)
        last_beat = now
        on_idle(clock.idle)
        if ending is None:
            states = await all_of([slot.call(Slot.watch, clock.wants_deep_samples) for slot in slots])
        else:
            logger.debug("ranks %s: %s", live, ending.value)
            states = list(await _stop(slots))
        for rank, state in zip(live, states, strict=True):
            seen[rank] = state
    ranks = tuple(state for state in seen if isinstance(state, RankObservation))
    if not any(rank.waiting for rank in ranks):
        ending = None  # they ended by themselves just as we came to stop them
    return Observation(
        ranks, ending or Ending.EXITED, time.monotonic() - began, step.fresh, step.timeout, step.patches
    )


def _tick(
    clock: Clock, seconds: float, seen: list[Heartbeat | RankObservation], world_size: int
) -> Ending | None:
    heartbeats = [state for state in seen if isinstance(state, Heartbeat)]
    ended = [state for state in seen if isinstance(state, RankObservation)]
    failed = any(heartbeat.failed for heartbeat in heartbeats) or any(
        not failure.incidental for rank in ended for failure in rank.failures
    )
    sizes = {group.world_size for state in seen for group in state.groups} - {None}
    return clock.tick(seconds, heartbeats, failed=failed, wrong_group=bool(sizes) and world_size not in sizes)


async def _stop(slots: list[Remote[Slot]]) -> list[RankObservation]:
    # Each step is over on every rank before the next begins on any: a kill wakes its peers.
    await all_of([slot.call(Slot.seal) for slot in slots])
    await all_of([slot.call(Slot.dump_stacks) for slot in slots])
    return await all_of([slot.call(Slot.kill) for slot in slots])
