"""A pool whose slots are Ray actors, reserved as cells need them.

A run never waits for more while it sits on idle ones, so two runs cannot deadlock.
"""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from ray.util.placement_group import PlacementGroup, placement_group, remove_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from matrix.cluster import ray_internals
from matrix.cluster.nodes import KIND_RESOURCE, Nodes
from matrix.cluster.pool import HeldSlot, Pool
from matrix.cluster.ray_actors import Actor
from matrix.core.errors import InfraError
from matrix.planning.capacity import Need, place
from matrix.supervision.in_slot.slot import Slot
from matrix.supervision.remote import all_of

logger = logging.getLogger(__name__)
_RACE_SECONDS = 3.0
_START_SECONDS = 300  # an actor that cannot start may stay pending with no error
_MAX_FAILED_STARTS = 4
_DYING_SECONDS = 90  # about how long Ray may list a node that no longer answers


@dataclass(eq=False)
class _SlotGroup:
    """Slots that were reserved together, and can only be given back together."""

    group: PlacementGroup
    gpu: bool
    slots: list[HeldSlot] = field(default_factory=list)
    doomed: bool = False


class RayPool(Pool):
    def __init__(self, nodes: Nodes, on_change: Callable[[], None]) -> None:
        super().__init__(nodes.retired)
        self._nodes, self._slots_per_cpu, self._on_change = nodes, nodes.slots_per_cpu, on_change
        self._batches: list[_SlotGroup] = []
        self._growing: dict[bool, asyncio.Task[None]] = {}
        self._queued: dict[bool, tuple[Need, int]] = {}
        self._asked: dict[bool, tuple[list[int], PlacementGroup]] = {}
        self._failed_starts = 0
        self._in_doubt_until = 0.0

    def waits_for_other_jobs(self, gpu: bool) -> bool:
        return gpu in self._queued and time.monotonic() > self._in_doubt_until

    def within_reach(self, gpu: bool) -> Counter[str]:
        ours = (slot.node for slot in self._held(gpu) if not self._is_retired(slot))
        usable = {node.id for node in self._nodes.alive if node.slots(gpu)}
        return Counter(
            {n: count for n, count in (Counter(ours) + self._unreserved(gpu)).items() if n in usable}
        )

    def release(self, slots: list[HeldSlot]) -> None:
        super().release(slots)
        for node in {slot.node for slot in slots if slot.actor.lost}:
            self.abandon(node)
        self._remove_doomed()

    def abandon(self, node: str) -> None:
        self._in_doubt_until = time.monotonic() + _DYING_SECONDS
        for task in self._growing.values():
            task.cancel()  # Ray would keep its actors pending on that node for ever
        for batch in self._batches:
            batch.doomed = batch.doomed or any(slot.node == node for slot in batch.slots)
        self._remove_doomed()

    def give_back(self, gpu: bool) -> None:
        if gpu in self._growing:
            self._growing[gpu].cancel()
        for batch in self._batches:
            batch.doomed = batch.doomed or batch.gpu == gpu
        self._remove_doomed()

    def grow(self, need: Need, node_count: int, nodes: Collection[str], at_least: int = 0) -> None:
        if need.gpu in self._growing:
            if self._queued.get(need.gpu, (need, node_count)) != (need, node_count):
                self._growing[need.gpu].cancel()  # we queued for a cell that no longer waits
            return
        idle = Counter(slot.node for slot in self._usable(need.gpu) if not slot.busy)
        unreserved = self._unreserved(need.gpu)
        room = {node: idle[node] + unreserved[node] for node in nodes}
        if counts := place(need, node_count, room):
            wanted = {
                node: min(room[node], max(count, at_least)) - idle[node] for node, count in counts.items()
            }
            pinned = {node: count for node, count in wanted.items() if count > 0}
            self._start(need.gpu, list(pinned.values()), list(pinned))

    def queue_for(self, need: Need, node_count: int, shape: list[int]) -> None:
        busy = any(slot.busy for batch in self._batches if batch.gpu == need.gpu for slot in batch.slots)
        if need.gpu not in self._growing and not busy:
            self.give_back(need.gpu)
            self._queued[need.gpu] = (need, node_count)
            self._start(need.gpu, shape, None)

    def ask_for_nodes(self, gpu: bool, shape: list[int] | None) -> None:
        if gpu in self._asked and self._asked[gpu][0] != shape:
            remove_placement_group(self._asked.pop(gpu)[1])
        if shape and gpu not in self._asked:
            self._asked[gpu] = shape, placement_group(self._bundles(gpu, shape), "STRICT_SPREAD")

    def _unreserved(self, gpu: bool) -> Counter[str]:
        resource, per_unit = ("GPU", 1) if gpu else ("CPU", self._slots_per_cpu)
        available = ray_internals.available_resources_by_node()
        if available is None:  # then only a reservation shows what other jobs hold
            totals = Counter(
                {node.id: self._nodes.ever_seen[node.id].slots(gpu) for node in self._nodes.alive}
            )
            return totals - Counter(slot.node for slot in self._held(gpu))
        return Counter(
            {node: int(free.get(resource, 0) * per_unit + 1e-6) for node, free in available.items()}
        )

    def _bundles(self, gpu: bool, counts: list[int]) -> list[dict[str, float]]:
        kind = {KIND_RESOURCE + self._nodes.gpu_kind: 0.001} if self._nodes.gpu_kind else {}
        return [{"GPU": float(n), **kind} if gpu else {"CPU": n / self._slots_per_cpu} for n in counts]

    def _held(self, gpu: bool) -> list[HeldSlot]:
        return [slot for batch in self._batches if batch.gpu == gpu for slot in batch.slots]

    def _usable(self, gpu: bool) -> list[HeldSlot]:
        kept = (
            slot for batch in self._batches if batch.gpu == gpu and not batch.doomed for slot in batch.slots
        )
        return [slot for slot in kept if not self._is_retired(slot)]

    def _remove_doomed(self) -> None:
        for batch in [b for b in self._batches if b.doomed and not any(slot.busy for slot in b.slots)]:
            self._batches.remove(batch)
            remove_placement_group(batch.group)

    def _start(self, gpu: bool, counts: list[int], nodes: list[str] | None) -> None:
        bundles = self._bundles(gpu, counts)
        if nodes is None:
            group = placement_group(bundles, "STRICT_SPREAD")
        else:
            group = placement_group(
                bundles, bundle_label_selector=[{"ray.io/node-id": node} for node in nodes]
            )
        batch = _SlotGroup(group, gpu)
        logger.debug("asking Ray for %s", bundles)

        def done(task: asyncio.Task[None]) -> None:
            del self._growing[gpu]
            self._queued.pop(gpu, None)
            if batch not in self._batches:
                remove_placement_group(group)
            if not task.cancelled() and (error := task.exception()):
                self._failed_starts += 1
                if self._failed_starts >= _MAX_FAILED_STARTS:
                    self.error = InfraError(f"actors do not start on this cluster: {error}")
            self._on_change()

        self._growing[gpu] = asyncio.create_task(self._fill(batch, counts, patient=nodes is None))
        self._growing[gpu].add_done_callback(done)

    async def _fill(self, batch: _SlotGroup, counts: list[int], patient: bool) -> None:
        deadline = time.monotonic() + _RACE_SECONDS
        while not await asyncio.to_thread(batch.group.wait, 1):
            if not patient and time.monotonic() > deadline:
                return  # someone else was quicker
        self._queued.pop(batch.gpu, None)
        share = {"num_gpus": 1, "num_cpus": 0} if batch.gpu else {"num_cpus": 1 / self._slots_per_cpu}
        actors = [
            Actor(Slot, scheduling_strategy=PlacementGroupSchedulingStrategy(batch.group, bundle), **share)
            for bundle, count in enumerate(counts)
            for _ in range(count)
        ]
        try:
            found = await asyncio.wait_for(all_of([actor.whereabouts() for actor in actors]), _START_SECONDS)
        except asyncio.TimeoutError:
            raise InfraError(f"none answered in {_START_SECONDS} s; see the nodes' raylet logs") from None
        batch.slots = [HeldSlot(actor, node, gpus) for actor, (node, gpus) in zip(actors, found, strict=True)]
        self._batches.append(batch)
        self._failed_starts = 0
