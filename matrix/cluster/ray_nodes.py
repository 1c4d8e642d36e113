"""The nodes of a Ray that we have joined or embedded."""

import os
from collections.abc import Callable
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from matrix.cluster import local
from matrix.cluster.nodes import HOST_THREADS, KIND_RESOURCE, Nodes
from matrix.cluster.ray_actors import Actor
from matrix.cluster.ray_pool import RayPool
from matrix.environments.cache import default_folder
from matrix.planning.capacity import Node
from matrix.supervision.in_host.host import Host
from matrix.supervision.in_slot.slot import Slot
from matrix.supervision.variables import download_settings


class RayNodes(Nodes):
    def __init__(self, address: str | None, gpu_model: str | None, one_kind: bool) -> None:
        self._own_node = ray.get_runtime_context().get_node_id()
        if address:
            super().__init__(
                f"the Ray cluster at {address}", local.SLOTS_PER_CLUSTER_CPU, gpu_model, one_kind
            )
        else:
            super().__init__("an embedded Ray", local.SLOTS_PER_EMBEDDED_CPU, gpu_model, one_kind)
        self.can_grow = bool(address)

    def new_pool(self, on_change: Callable[[], None]) -> RayPool:
        return RayPool(self, on_change)

    def _discover(self) -> list[Node]:
        found = [self._node(entry) for entry in ray.nodes() if entry["Alive"]]  # type: ignore[no-untyped-call]
        return sorted(found, key=lambda node: (node.id != self._own_node, node.address, node.id))

    def _node(self, entry: dict[str, Any]) -> Node:
        resources = entry["Resources"]
        cores, gpus = resources.get("CPU", 0), int(resources.get("GPU", 0))
        kinds = [name.removeprefix(KIND_RESOURCE) for name in resources if name.startswith(KIND_RESOURCE)]
        slots = int(cores * self.slots_per_cpu)
        return Node(
            entry["NodeID"], entry["NodeManagerAddress"], cores, slots, gpus, min(kinds, default=None)
        )

    def _start_host(self, node: str) -> Actor[Host]:
        return Actor(
            Host,
            (str(default_folder()) if node == self._own_node else None, download_settings(os.environ)),
            num_cpus=0,
            max_concurrency=HOST_THREADS,
            scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False),
        )

    def _start_guest(self, node: str) -> Actor[Slot]:
        """Start a slot that reserves nothing. Ray ends it when the one whose GPU it shares is dropped."""
        return Actor(Slot, num_cpus=0, scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False))
