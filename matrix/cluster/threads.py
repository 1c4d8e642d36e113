"""This machine without Ray: threads of the driver take the place of the actors."""

import contextlib
import os
from collections.abc import Callable
from typing import Any, NoReturn

from matrix.cluster import local
from matrix.cluster.nodes import HOST_THREADS, Nodes
from matrix.cluster.pool import HeldSlot, Pool
from matrix.core.errors import Untestable
from matrix.environments.cache import default_folder
from matrix.planning.capacity import Node
from matrix.supervision.in_host.host import Host
from matrix.supervision.in_slot.slot import Slot
from matrix.supervision.remote import InThread


def without_ray(gpu_model: str | None, one_kind: bool) -> "contextlib.nullcontext[Nodes]":
    return contextlib.nullcontext(
        _ThisMachine("this machine, without Ray", local.SLOTS_PER_EMBEDDED_CPU, gpu_model, one_kind)
    )


class _OfflineHost(Host):
    def install(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise Untestable("needs packages, and this check installs nothing")


class _ThisMachine(Nodes):
    """It takes the GPUs that it can see without asking anyone."""

    def new_pool(self, on_change: Callable[[], None]) -> Pool:
        (node,) = self.alive
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        numbers = visible.split(",") if visible else list(map(str, range(node.gpus)))
        gpus = [*([number] for number in numbers[: node.gpus]), *([] for _ in range(node.cpu_slots))]
        return Pool(self.retired, [HeldSlot(InThread(Slot()), node.id, each) for each in gpus])

    def _discover(self) -> list[Node]:
        return [local.this_machine()]

    def _start_host(self, node: str) -> InThread[Host]:
        return InThread(_OfflineHost(str(default_folder())), HOST_THREADS)

    def _start_guest(self, node: str) -> InThread[Slot]:
        return InThread(Slot())
