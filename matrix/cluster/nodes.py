"""The cluster's nodes, and our host actor on each."""

import asyncio
import contextlib
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from matrix.cluster.actors import Actor
from matrix.cluster.host import Host
from matrix.environments.cache import default_folder
from matrix.planning.capacity import Node

_HOST_THREADS = 16
_CLOSE_SECONDS = 10


class Nodes:
    def __init__(self, slots_per_cpu: int) -> None:
        self.slots_per_cpu = slots_per_cpu
        self.alive: list[Node] = []
        self.ever_seen: dict[str, Node] = {}
        self._hosts: dict[str, Actor[Host]] = {}
        self._own_node = ray.get_runtime_context().get_node_id()
        self.refresh()

    def refresh(self) -> None:
        found = [self._node(entry) for entry in ray.nodes() if entry["Alive"]]  # type: ignore[no-untyped-call]
        self.alive = sorted(found, key=lambda node: (node.id != self._own_node, node.address, node.id))
        self.ever_seen.update((node.id, node) for node in found)

    def _node(self, entry: dict[str, Any]) -> Node:
        cores, gpus = entry["Resources"].get("CPU", 0), int(entry["Resources"].get("GPU", 0))
        return Node(
            entry["NodeID"], entry["NodeManagerAddress"], cores, int(cores * self.slots_per_cpu), gpus
        )

    def host(self, node: str) -> Actor[Host]:
        if node not in self._hosts or self._hosts[node].lost:
            self._hosts[node] = Actor(
                Host,
                (str(default_folder()) if node == self._own_node else None,),
                num_cpus=0,
                max_concurrency=_HOST_THREADS,
                scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False),
            )
        return self._hosts[node]

    def has_lost_host(self, node: str) -> bool:
        return node in self._hosts and self._hosts[node].lost

    async def close(self) -> None:
        """Wait for the ranks to be gone, so that our GPUs are really free when Ray gets them back."""
        closing = [host.call(Host.close) for host in self._hosts.values() if not host.lost]
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(asyncio.gather(*closing, return_exceptions=True), _CLOSE_SECONDS)

    def __str__(self) -> str:
        cores, gpus = sum(node.cores for node in self.alive), sum(node.gpus for node in self.alive)
        count = len(self.alive)
        return f"{count} node{'s' * (count != 1)}, {cores:g} CPUs, {gpus or 'no'} GPU{'s' * (gpus != 1)}"
