"""Who runs next. First come, first served; small cells may pass one that cannot start yet, for a while."""

import asyncio
import contextlib
import logging
import math
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable
from dataclasses import dataclass, field

from matrix.cluster.nodes import Nodes
from matrix.cluster.pool import HeldSlot
from matrix.core.errors import InfraError, Untestable
from matrix.engine.side_by_side import SideBySide
from matrix.planning.capacity import Need, fewest_nodes, place, shape_on_new_nodes, shortfall, to_reserve
from matrix.planning.company import Company
from matrix.supervision.in_driver.share import NodeShare

logger = logging.getLogger(__name__)
_BUSY_RANKS_PER_CORE = 2
_FREE_PASSES = 8
# An actor costs as much as ten light cells, so beyond what fills the cores we wait this long for a slot.
_PATIENCE_SECONDS = 0.5
_TICK_SECONDS = 0.25
_TICKS_PER_CENSUS = 4
_IDLE_GPU_SECONDS = 10  # then they go back, as during a download


@dataclass(eq=False)
class Reservation:
    need: Need
    asked: Company
    company: Company  # the same, with what the run had found out when it was granted
    granted: asyncio.Future[None]
    slots: list[HeldSlot] = field(default_factory=list)
    shares: list[NodeShare] = field(default_factory=list)  # the same slots, as a step uses them
    idle: bool = False  # its ranks only wait, as in a hang
    started_at: float = 0.0
    had_company: bool = False  # it is a job, and another ran beside it
    first_since: float | None = None
    blockers: set["Reservation"] = field(default_factory=set)
    passed: int = 0


class Scheduler:
    def __init__(self, nodes: Nodes, wait_seconds: float, say: Callable[[str], None]) -> None:
        self._nodes, self._say = nodes, say
        self._deadline = time.monotonic() + wait_seconds
        self._pool = nodes.new_pool(self._grant)
        self.side_by_side = SideBySide()
        self._waiting: list[Reservation] = []
        self._running: set[Reservation] = set()
        self._said: set[str] = set()
        self._gpus_last_wanted = time.monotonic()

    @property
    def expects_nodes(self) -> bool:
        return time.monotonic() < self._deadline

    @contextlib.asynccontextmanager
    async def slots_for(self, need: Need, company: Company) -> AsyncIterator[Reservation]:
        reserved = to_reserve(need, list(self._nodes.ever_seen.values()))
        reservation = Reservation(reserved, company, company, asyncio.get_running_loop().create_future())
        self._waiting.append(reservation)
        try:
            self._grant()
            await reservation.granted
            reservation.shares = self._shares(reservation.slots, need.ranks if reserved != need else None)
            yield reservation
        finally:
            if reservation in self._waiting:
                self._waiting.remove(reservation)
            self._running.discard(reservation)
            self._pool.release(reservation.slots)
            for node in filter(self._nodes.has_lost_host, {slot.node for slot in reservation.slots}):
                self._pool.abandon(node)  # Ray takes a while to call a node dead, and a retry must avoid it
            self._grant()

    def is_the_latest_of_several_jobs(self, reservation: Reservation) -> bool:
        """Whether it is, among those that share a node with it."""
        nodes = {slot.node for slot in reservation.slots}
        jobs = [job for job in self._running_jobs() if nodes & {slot.node for slot in job.slots}]
        return len(jobs) > 1 and reservation is max(jobs, key=lambda job: job.started_at)

    def _running_jobs(self) -> list[Reservation]:
        return [each for each in self._running if each.company.is_a_job]

    def _shares(self, slots: list[HeldSlot], sharing_ranks: int | None) -> list[NodeShare]:
        """With `sharing_ranks`, there is one GPU on each node for all of them."""
        nodes, shares = self._nodes, []
        used = list(dict.fromkeys(slot.node for slot in slots))
        for position, node in enumerate(used):
            here = [slot for slot in slots if slot.node == node]
            actors = [slot.actor for slot in here]
            if sharing_ranks:
                actors = nodes.sharing(here[0], len(range(position, sharing_ranks, len(used))))
            name, gpus = nodes.name_of(node), [gpu for slot in here for gpu in slot.gpus]
            logger.debug("granted %d slots on %s, with the GPUs %s", len(actors), name, gpus)
            facts = nodes.ever_seen[node]
            shares.append(
                NodeShare(node, name, facts.address, nodes.host(node), actors, gpus, facts.gpus > 0)
            )
        return shares

    def retire(self, node: str, gpus: Iterable[str], why: str) -> None:
        """No further cell gets these GPUs, even if Ray hands them to us again."""
        self._nodes.retired.update((node, gpu) for gpu in gpus)
        self._nodes.refresh()
        self._say(why)

    def give_back(self, gpu: bool) -> None:
        self._pool.give_back(gpu)

    async def keep_watch(self) -> None:
        """Notice nodes that come and go, resources that others free, and cells that have gone idle."""
        while True:
            for _ in range(_TICKS_PER_CENSUS):
                await asyncio.sleep(_TICK_SECONDS)
                self._grant()
            before = {node.id: node.address for node in self._nodes.alive}
            self._nodes.refresh()
            now = {node.id: node.address for node in self._nodes.alive}
            for node in before.keys() - now.keys():
                self._say(f"lost the node {before[node]}")
                self._pool.abandon(node)
            for node in now.keys() - before.keys():
                self._say(f"the node {now[node]} has joined")
            self._ask_for_nodes()
            self._give_back_idle_gpus()

    def _ask_for_nodes(self) -> None:
        nodes = self._nodes.alive
        needs = dict.fromkeys(reservation.need for reservation in self._waiting) if self.expects_nodes else {}
        for gpu in (True, False):
            need = next((need for need in needs if need.gpu == gpu and not fewest_nodes(need, nodes)), None)
            self._pool.ask_for_nodes(gpu, shape_on_new_nodes(need, nodes) if need else None)
            if need and (lack := shortfall(need, nodes)):
                self.say_once(f"waiting for more nodes: a cell {lack.reason}")

    def _give_back_idle_gpus(self) -> None:
        needs = {reservation.need for reservation in (*self._waiting, *self._running) if reservation.need.gpu}
        if any(fewest_nodes(need, self._nodes.alive) for need in needs):
            self._gpus_last_wanted = time.monotonic()
        elif time.monotonic() - self._gpus_last_wanted > _IDLE_GPU_SECONDS:
            self._pool.give_back(gpu=True)

    def say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._say(text)

    def _grant(self) -> None:
        first: dict[bool, Reservation] = {}
        kept_waiting: dict[Company, None] = {}  # by what runs. What would keep them waiting must not pass
        for reservation in self._in_order():
            ahead = first.get(reservation.need.gpu)
            if ahead and not self._may_pass(ahead):
                continue
            company = reservation.company = self.side_by_side.applied_to(reservation.asked)
            if not all(company.fits_beside([other]) for other in kept_waiting):
                continue
            if not company.fits_beside([other.company for other in self._running]):
                kept_waiting[company] = None
                continue
            count = fewest_nodes(reservation.need, self._nodes.alive)
            if self._pool.error or (count is None and not self.expects_nodes):
                reservation.granted.set_exception(self._pool.error or self._refusal(reservation.need))
            elif count is None:
                continue  # its nodes may yet come
            elif self._try_to_start(reservation, count):
                if ahead:
                    ahead.passed += 1
            elif ahead is None:
                first[reservation.need.gpu] = reservation
                self._make_room(reservation, count)

    def _in_order(self) -> list[Reservation]:
        """Order the waiting cells. Those whose GPUs another job holds, perhaps for days, go to the back."""
        reservations = [reservation for reservation in self._waiting if not reservation.granted.done()]
        needs = {reservation.need for reservation in reservations if reservation.need.gpu}
        if len(needs) < 2:
            return reservations
        reach = self._pool.within_reach(gpu=True)
        blocked = {n for n in needs if not place(n, fewest_nodes(n, self._nodes.alive) or 1, reach)}
        return sorted(reservations, key=lambda reservation: reservation.need in blocked)

    def _may_pass(self, ahead: Reservation) -> bool:
        # Passing is free while something that it has waited for from the start is still in the way.
        return ahead.passed < _FREE_PASSES or bool(ahead.blockers & self._running)

    def _refusal(self, need: Need) -> Exception:
        lack = shortfall(need, self._nodes.alive)
        assert lack is not None
        if fewest_nodes(need, list(self._nodes.ever_seen.values())):
            loss = "a GPU was taken out of the run" if need.gpu and self._nodes.retired else "a node was lost"
            return InfraError(f"{loss}, and the cell {lack.reason}")
        return Untestable(lack.reason, lack.axis)

    def _open_nodes(self, reservation: Reservation, count: int) -> list[str]:
        if reservation.need.gpu:
            return [node.id for node in self._nodes.alive if node.gpus]
        busy = [each for each in self._running if not each.idle and not each.need.gpu]
        load = Counter(slot.node for each in busy for slot in each.slots)
        nodes = [node for node in self._nodes.alive if load[node.id] < node.cores * _BUSY_RANKS_PER_CORE]
        if reservation.company.is_a_job:  # its ranks compute, and its speed is compared
            taken = Counter(slot.node for job in self._running_jobs() for slot in job.slots)
            ranks = math.ceil(reservation.need.ranks / count)
            nodes = [node for node in nodes if not taken[node.id] or taken[node.id] + ranks <= node.cores]
        return [node.id for node in nodes]

    def _try_to_start(self, reservation: Reservation, count: int) -> bool:
        slots = self._pool.take(reservation.need, count, self._open_nodes(reservation, count))
        if slots is None:
            return False
        reservation.slots, reservation.started_at = slots, time.monotonic()
        self._waiting.remove(reservation)
        self._running.add(reservation)
        if len(jobs := self._running_jobs()) > 1:
            for job in jobs:
                job.had_company = True
        reservation.granted.set_result(None)
        return True

    def _make_room(self, reservation: Reservation, count: int) -> None:
        need, now = reservation.need, time.monotonic()
        rivals = {other for other in self._running if other.need.gpu == need.gpu}
        if reservation.first_since is None:
            reservation.first_since, reservation.blockers = now, rivals
        waited = now - reservation.first_since
        nodes = self._open_nodes(reservation, count)
        cores = sum(node.cores for node in self._nodes.alive)
        ample = not need.gpu and self._pool.size(False) >= cores * _BUSY_RANKS_PER_CORE
        if len(nodes) < count or (rivals and (ample or need.gpu) and waited < _PATIENCE_SECONDS):
            return
        demand = sum(t.need.ranks * t.need.slots_per_rank for t in self._waiting if t.need.gpu == need.gpu)
        fills_a_node = int(
            min(node.cores for node in self._nodes.alive if node.id in nodes) * _BUSY_RANKS_PER_CORE
        )
        self._pool.grow(need, count, nodes, 0 if ample or need.gpu or rivals else min(demand, fills_a_node))
        if not rivals and waited > _PATIENCE_SECONDS:
            totals = {node.id: node.slots(need.gpu) for node in self._nodes.alive}
            # Ray may well count a retired GPU among those that it gives us.
            shape = (place(need, count, totals) or {}).items()
            self._pool.queue_for(need, count, [n + need.gpu * self._nodes.retired_on(at) for at, n in shape])
        if waited > 5 and self._pool.waits_for_other_jobs(need.gpu):
            self.say_once(f"waiting for {'GPUs' if need.gpu else 'CPUs'} that other jobs hold")
