"""The cluster's nodes, and our host actor on each."""

import asyncio
import contextlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from matrix.cluster.pool import HeldSlot, Pool, Retired
from matrix.core.text import counted
from matrix.environments.cards import model_in
from matrix.planning.capacity import Node
from matrix.supervision.in_host.host import Host
from matrix.supervision.in_slot.slot import Slot
from matrix.supervision.remote import Remote

KIND_RESOURCE = "accelerator_type:"
HOST_THREADS = 16
_CLOSE_SECONDS = 10


class Nodes(ABC):
    def __init__(self, name: str, slots_per_cpu: int, gpu_model: str | None, one_kind: bool) -> None:
        """Only GPUs of `gpu_model` are used. With `one_kind` and no model, only the most common kind."""
        self.name, self.slots_per_cpu = name, slots_per_cpu
        self.can_grow = False  # whether further nodes may join
        self.alive: list[Node] = []  # with only the GPUs that this run may use
        self.ever_seen: dict[str, Node] = {}  # with its retired GPUs too
        self.gpu_kinds: Counter[str] = Counter()  # all that the cluster has
        self.gpu_kind: str | None = None  # the one that the run keeps to
        self.retired: Retired = set()
        self._gpu_model, self._one_kind = gpu_model, one_kind
        self._hosts: dict[str, Remote[Host]] = {}
        self.refresh()

    @abstractmethod
    def new_pool(self, on_change: Callable[[], None]) -> Pool: ...

    @abstractmethod
    def _discover(self) -> list[Node]:
        """List the nodes, the driver's own first."""

    @abstractmethod
    def _start_host(self, node: str) -> Remote[Host]: ...

    @abstractmethod
    def _start_guest(self, node: str) -> Remote[Slot]:
        """Start a slot that reserves nothing."""

    def refresh(self) -> None:
        found = self._discover()
        self.gpu_kinds = Counter(node.gpu_kind for node in found if node.gpu_kind for _ in range(node.gpus))
        self.gpu_kind = self.gpu_kind or self._kind_to_keep_to()
        usable = [node if self._may_use(node) else replace(node, gpus=0) for node in found]
        self.ever_seen.update((node.id, node) for node in usable)
        self.alive = [replace(node, gpus=node.gpus - self.retired_on(node.id)) for node in usable]

    def retired_on(self, node: str) -> int:
        return sum(where == node for where, _ in self.retired)

    def _kind_to_keep_to(self) -> str | None:
        kinds = sorted(self.gpu_kinds, key=lambda kind: (-self.gpu_kinds[kind], kind))
        if self._gpu_model:
            kinds = [kind for kind in kinds if self._gpu_model in (kind, model_in(kind))]
        return kinds[0] if kinds and (self._gpu_model or self._one_kind) else None

    def _may_use(self, node: Node) -> bool:
        if self.gpu_kind:
            return node.gpu_kind == self.gpu_kind
        return not (self._gpu_model and node.gpu_kind)

    def host(self, node: str) -> Remote[Host]:
        if node not in self._hosts or self._hosts[node].lost:
            self._hosts[node] = self._start_host(node)
        return self._hosts[node]

    def sharing(self, slot: HeldSlot, ranks: int) -> list[Remote[Slot]]:
        """Return a supervisor for each of the ranks that share the slot's GPU."""
        slot.guests = [guest for guest in slot.guests if not guest.lost]
        slot.guests += [self._start_guest(slot.node) for _ in range(ranks - 1 - len(slot.guests))]
        return [slot.actor, *slot.guests[: ranks - 1]]

    def name_of(self, node: str) -> str:
        address = self.ever_seen[node].address
        is_ambiguous = sum(other.address == address for other in self.ever_seen.values()) > 1
        return f"{address}/{node[:8]}" if is_ambiguous else address

    def has_lost_host(self, node: str) -> bool:
        return node in self._hosts and self._hosts[node].lost

    async def close(self) -> None:
        """Wait for the ranks to be gone, so that our GPUs are really free when Ray gets them back."""
        closing = [host.call(Host.close) for host in self._hosts.values() if not host.lost]
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(asyncio.gather(*closing, return_exceptions=True), _CLOSE_SECONDS)

    def __str__(self) -> str:
        cores, gpus = sum(node.cores for node in self.alive), sum(node.gpus for node in self.alive)
        cards = counted(gpus, "GPU") if gpus else "no GPUs"
        return f"{counted(len(self.alive), 'node')}, {cores:g} CPUs, {cards}"
