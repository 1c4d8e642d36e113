"""The slots that a run holds. A slot stands for one GPU or a share of a CPU, and supervises one rank."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from matrix.core.errors import InfraError
from matrix.planning.capacity import Need, place
from matrix.supervision.in_slot.slot import Slot
from matrix.supervision.remote import Remote

Retired = set[tuple[str, str]]  # the node and the number of each GPU that is out of the run


@dataclass(eq=False)
class HeldSlot:
    actor: Remote[Slot]
    node: str
    gpus: list[str]
    busy: bool = False
    guests: list[Remote[Slot]] = field(default_factory=list)  # supervise the ranks that share its GPU


class Pool:
    """A fixed set, on a machine that is ours alone. RayPool must also reserve them, and give them back."""

    def __init__(self, retired: Retired, slots: Collection[HeldSlot] = ()) -> None:
        self.error: InfraError | None = None  # set once actors keep failing to start
        self._retired, self._fixed = retired, slots

    def size(self, gpu: bool) -> int:
        return len(self._usable(gpu))

    def take(self, need: Need, node_count: int, nodes: Collection[str]) -> list[HeldSlot] | None:
        idle = [slot for slot in self._usable(need.gpu) if not slot.busy and slot.node in nodes]
        idle.sort(key=lambda slot: [gpu.zfill(4) for gpu in slot.gpus])  # in the machine's own order
        counts = place(need, node_count, Counter(slot.node for slot in idle))
        if counts is None:
            return None
        taken = [
            slot for node, count in counts.items() for slot in [s for s in idle if s.node == node][:count]
        ]
        for slot in taken:
            slot.busy = True
        return taken

    def release(self, slots: list[HeldSlot]) -> None:
        for slot in slots:
            slot.busy = False

    def within_reach(self, gpu: bool) -> Counter[str]:
        """Count, by node, the slots that no other job holds."""
        return Counter(slot.node for slot in self._usable(gpu))

    def waits_for_other_jobs(self, gpu: bool) -> bool:
        return False

    def grow(self, need: Need, node_count: int, nodes: Collection[str], at_least: int = 0) -> None:
        """Reserve what `need` lacks, and on a single node up to `at_least` slots while we are at it."""

    def queue_for(self, need: Need, node_count: int, shape: list[int]) -> None:
        """Give back what we hold and join the cluster's queue, where an autoscaler sees us too."""

    def ask_for_nodes(self, gpu: bool, shape: list[int] | None) -> None:
        """Show an autoscaler a demand that the present nodes cannot meet. None withdraws it."""

    def give_back(self, gpu: bool) -> None:
        """Let other jobs have all slots of that kind, each as soon as it is idle."""

    def abandon(self, node: str) -> None:
        """Give up the slots of a node that may be lost."""

    def _usable(self, gpu: bool) -> list[HeldSlot]:
        return [slot for slot in self._held(gpu) if not self._is_retired(slot)]

    def _is_retired(self, slot: HeldSlot) -> bool:
        return any((slot.node, gpu) in self._retired for gpu in slot.gpus)

    def _held(self, gpu: bool) -> list[HeldSlot]:
        return [slot for slot in self._fixed if bool(slot.gpus) == gpu]
