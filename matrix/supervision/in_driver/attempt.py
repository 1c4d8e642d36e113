"""One step of an attempt: give each rank its orders, watch them together, stop them together."""

import asyncio
import logging
import time
from dataclasses import replace

from matrix.core.errors import InfraError
from matrix.core.observation import FAKE, Group, Observation, RankObservation, StopReason, are_self_started
from matrix.planning.company import MustGiveWay
from matrix.planning.folders import WorkingFolder
from matrix.planning.steps import Step
from matrix.supervision.in_driver.clock import Clock
from matrix.supervision.in_driver.layout import Layout, patched_for
from matrix.supervision.in_driver.ports import AttemptPorts
from matrix.supervision.in_driver.returned_files import fetch_files
from matrix.supervision.in_driver.share import Placement
from matrix.supervision.in_slot.slot import Slot
from matrix.supervision.orders import Heartbeat, RankOrder
from matrix.supervision.remote import Remote, all_of

logger = logging.getLogger(__name__)


class Watcher:
    """Hears how an attempt gets on."""

    def waits(self, why: str) -> None:
        """Its ranks cannot start yet."""

    def beats(self, idle: bool, latest: str) -> None:
        """`idle`: the ranks are only waiting, so others can have their cores. `latest`: what they are at."""

    def memory_is_short(self) -> None:
        """It may raise MustGiveWay."""


async def run_step(
    step: Step, folder: WorkingFolder, placement: Placement, watcher: Watcher | None = None
) -> Observation:
    step = patched_for(placement, step)
    layout, ports, watcher = Layout(step, folder, placement), AttemptPorts(placement), watcher or Watcher()
    try:
        workspaces = {
            s: await s.slots[0].call(Slot.open_workspace, layout.workspace_order(s)) for s in placement
        }
        await ports.wait_for(step.company, watcher.waits)
        observation = await _run_ranks(step, layout.rank_orders(workspaces), ports, watcher)
        if step.probes:
            observation = replace(observation, files=await fetch_files(workspaces))
        stopped = observation.ending is not StopReason.EXITED
        full = await all_of([share.slots[0].call(Slot.close_workspace, stopped) for share in placement])
    except (InfraError, MustGiveWay):
        slots = [slot for share in placement for slot in share.slots]
        await asyncio.gather(*(slot.call(Slot.reset) for slot in slots), return_exceptions=True)
        raise
    if any(full) and observation.failures:
        raise InfraError("the disk with the temporary folder is full")
    return observation


async def _run_ranks(
    step: Step, orders: list[tuple[Remote[Slot], RankOrder]], ports: AttemptPorts, watcher: Watcher
) -> Observation:
    began = last_beat = time.monotonic()
    seen = await all_of([slot.call(Slot.start, order) for slot, order in orders])
    clock, ending = Clock(step.timeout, step.startup_timeout, step.quiet_seconds), None
    checks_ended = 0
    while live := [rank for rank, state in enumerate(seen) if isinstance(state, Heartbeat)]:
        slots = [orders[rank][0] for rank in live]
        now = time.monotonic()
        if (fewest := min(len(state.tally) for state in seen)) > checks_ended:
            checks_ended = fewest
            clock.start_again()
        ending = _tick(clock, now - last_beat, seen, step)
        last_beat = now
        heartbeats = [state for state in seen if isinstance(state, Heartbeat)]
        watcher.beats(clock.idle, next((each.latest for each in heartbeats if each.latest), ""))
        if ending is None:
            if any(each.memory_is_short for each in heartbeats):
                watcher.memory_is_short()
            await ports.grant({port for each in heartbeats for port in each.wanted_ports})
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
        ranks, ending or StopReason.EXITED, time.monotonic() - began, step.fresh, step.timeout, step.patches
    )


def _tick(
    clock: Clock, seconds: float, seen: list[Heartbeat | RankObservation], step: Step
) -> StopReason | None:
    heartbeats = [state for state in seen if isinstance(state, Heartbeat)]
    ended = [state for state in seen if isinstance(state, RankObservation)]
    failed = (
        any(heartbeat.failed for heartbeat in heartbeats)
        or any(not (each.incidental or each.idle_thread) for rank in ended for each in rank.failures)
        or _only_some_failed_a_check([state.tally for state in seen])
    )
    return clock.tick(
        seconds, heartbeats, failed=failed, wrong_group=_is_wrong([g for s in seen for g in s.groups], step)
    )


def _only_some_failed_a_check(tallies: list[str]) -> bool:
    """Whether the ranks disagree on a check. From there on their collectives may no longer pair up."""
    return len({tally.rstrip(".") for tally in tallies}) > 1


def _is_wrong(groups: list[Group], step: Step) -> bool:
    if step.program.check_param:  # each test may form whatever group it likes
        return any(group.own(step.size_given_to_ranks) in step.stops_at for group in groups)
    if step.may_start_own_ranks and are_self_started(groups, step.world_size):
        return True
    real = [group for group in groups if group.backend != FAKE and group.world_size is not None]
    if any(group.world_size == step.world_size for group in real):
        return False
    if step.any_size_up_to:
        return any((group.world_size or 0) > step.any_size_up_to for group in real)
    # A smaller group that has formed may be a reference, after which the real one comes.
    return any(not group.joined or (group.world_size or 0) > step.world_size for group in real)


async def _stop(slots: list[Remote[Slot]]) -> list[RankObservation]:
    # Each step is over on every rank before the next begins on any: a kill wakes its peers.
    await all_of([slot.call(Slot.seal) for slot in slots])
    await all_of([slot.call(Slot.dump_stacks) for slot in slots])
    return await all_of([slot.call(Slot.kill) for slot in slots])
