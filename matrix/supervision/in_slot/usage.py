"""The CPU time and the memory of each rank's own process."""

import contextlib

import psutil

from matrix.core.observation import Usage
from matrix.rankside import processes
from matrix.supervision.in_slot.process_tree import Process, ProcessTree


def measured(tree: ProcessTree) -> list[Process]:
    """The ranks. Where no process is known to be one, any may be doing the work."""
    everyone = list(tree.by_pid.values())
    return [process for process in everyone if process.is_a_rank] or everyone


def sample(tree: ProcessTree) -> None:
    """Sample the cost of processes that may crash or be killed. One that ends well says it itself."""
    for process in measured(tree):
        if process.connected and not process.ended and (peak := processes.memory(process.pid, "VmHWM")):
            with contextlib.suppress(psutil.Error):
                process.usage = Usage(sum(psutil.Process(process.pid).cpu_times()[:2]), peak)


def by_rank(tree: ProcessTree) -> dict[int, Usage]:
    found: dict[int, list[Usage]] = {}
    for process in measured(tree):
        if process.usage.cpu_seconds is not None:
            found.setdefault(tree.rank_of(process), []).append(process.usage)
    return {rank: Usage.of_all(usages) for rank, usages in found.items()}
