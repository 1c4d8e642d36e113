"""What a cell needs, what the nodes have, and where its ranks go."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from matrix.core.codes import ReasonCode
from matrix.core.errors import Axis
from matrix.core.text import counted
from matrix.spec.conditions import Condition


@dataclass(frozen=True)
class Node:
    id: str
    address: str
    cores: float
    cpu_slots: int
    gpus: int
    gpu_kind: str | None = None  # Ray's accelerator type

    def slots(self, gpu: bool) -> int:
        return self.gpus if gpu else self.cpu_slots


@dataclass(frozen=True)
class Need:
    gpu: bool
    ranks: int
    slots_per_rank: int = 1
    nodes: int | None = None  # None: as few as fit
    allowed_nodes: Condition | None = None
    may_share: bool = False  # its ranks can do with one GPU on each node
    must_share: bool = False  # and they get no more, even where there are more

    def node_counts(self) -> list[int]:
        counts = [self.nodes] if self.nodes else range(1, self.ranks + 1)
        return [
            n for n in counts if n <= self.ranks and (not self.allowed_nodes or self.allowed_nodes.holds(n))
        ]


@dataclass(frozen=True)
class Shortfall:
    reason: str
    axis: Axis | None  # the axis whose value asks too much
    code: ReasonCode = "too-few-slots"


def place(need: Need, node_count: int, free: Mapping[str, int]) -> dict[str, int] | None:
    """Slots to take on exactly `node_count` nodes, with the ranks shared as evenly as they fit."""
    room = {
        node: slots // need.slots_per_rank for node, slots in free.items() if slots >= need.slots_per_rank
    }
    if node_count == 1:  # the tightest fit keeps large nodes free for large cells
        chosen = sorted((node for node in room if room[node] >= need.ranks), key=room.__getitem__)[:1]
    else:
        chosen = sorted(room, key=lambda node: -room[node])[:node_count]
    if len(chosen) < node_count or sum(room[node] for node in chosen) < need.ranks:
        return None
    ranks, left = {}, need.ranks
    for position, node in enumerate(reversed(chosen)):
        ranks[node] = min(room[node], left // (node_count - position))
        left -= ranks[node]
    return {node: ranks[node] * need.slots_per_rank for node in chosen}


def fewest_nodes(need: Need, nodes: Sequence[Node]) -> int | None:
    totals = {node.id: node.slots(need.gpu) for node in nodes}
    return next((n for n in need.node_counts() if n <= len(nodes) and place(need, n, totals)), None)


def to_reserve(need: Need, nodes: Sequence[Node]) -> Need:
    """Return what to reserve. Unless they must, ranks share a GPU only where they cannot each have one."""
    if not need.must_share and (not need.may_share or fewest_nodes(need, nodes)):
        return need
    if (count := need.node_counts()[0]) == need.ranks:
        return need
    cpu_slots = [node.cpu_slots for node in nodes if node.gpus]
    return need if cpu_slots and need.ranks > count * max(cpu_slots) else Need(True, count, nodes=count)


def shape_on_new_nodes(need: Need, nodes: Sequence[Node]) -> list[int]:
    """Slots a node to ask an autoscaler for. New nodes are most likely the size of the largest there is."""
    whole = need.ranks * need.slots_per_rank
    for size in (max((node.slots(need.gpu) for node in nodes), default=0), whole):
        for count in need.node_counts():
            if shape := place(need, count, {str(number): size for number in range(count)}):
                return list(shape.values())
    return [whole]


def shortfall(need: Need, nodes: Sequence[Node]) -> Shortfall | None:
    need = to_reserve(need, nodes)
    if fewest_nodes(need, nodes):
        return None
    sizes = [node.slots(need.gpu) for node in nodes if node.slots(need.gpu)]
    unit = "GPU" if need.gpu else "CPU slot"
    if not sizes:
        return Shortfall(f"needs a {unit}, and there is none", "backend", "no-gpu" if need.gpu else "unfit")
    least = need.node_counts()[0]
    if least > len(sizes):
        return Shortfall(f"needs {least} nodes with {unit}s, has {len(sizes)}", "nodes")
    where = f" on {counted(least, 'node')}" if len(need.node_counts()) == 1 and len(sizes) > 1 else ""
    have = " + ".join(map(str, sizes))
    return Shortfall(f"needs {need.ranks * need.slots_per_rank} {unit}s{where}, has {have}", "world_size")
