"""One node's part in an attempt."""

from dataclasses import dataclass

from matrix.supervision.in_host.host import Host
from matrix.supervision.in_slot.slot import Slot
from matrix.supervision.orders import ForkServer, Interpreter
from matrix.supervision.remote import Remote


@dataclass(frozen=True, eq=False)
class NodeShare:
    """What the scheduler has reserved there: a slot for each CPU rank, or for each GPU."""

    node: str  # Ray's id
    name: str  # for people
    address: str
    host: Remote[Host]
    slots: list[Remote[Slot]]
    gpus: list[str]
    node_has_gpus: bool

    @property
    def ranks_share_a_gpu(self) -> bool:
        return 0 < len(self.gpus) < len(self.slots)


@dataclass(frozen=True)
class Runtime:
    """What a step runs on there."""

    interpreter: Interpreter
    fork_server: ForkServer
    interface: str | None  # the one with the node's address
    project: str | None = None  # the snapshot of a job's
    handoff: str | None = None  # the folder for a checkpoint
    exchange: str | None = None  # the folder for what one side gives the other in a trial


Placement = dict[NodeShare, Runtime]  # rank 0's node comes first
