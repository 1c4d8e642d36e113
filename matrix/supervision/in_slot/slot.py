"""The supervisor of one rank at a time. On a cluster each slot is a Ray actor."""

import contextlib

from matrix.core.observation import RankObservation
from matrix.rankside.in_rank import ports
from matrix.supervision.in_slot.port_locks import PortLocks
from matrix.supervision.in_slot.rank import Rank
from matrix.supervision.in_slot.rendezvous import RendezvousServer
from matrix.supervision.in_slot.workspace import AttemptWorkspace
from matrix.supervision.orders import Heartbeat, RankOrder, Workspace, WorkspaceOrder
from matrix.supervision.pieces import Folders

BEAT_SECONDS = 0.25
_MAX_RENDEZVOUS_SERVERS = 3


class Slot(Folders):
    _rank: Rank
    _workspace: AttemptWorkspace
    _port_locks: PortLocks

    def __init__(self) -> None:
        self._held = contextlib.ExitStack()
        self._idle_servers: dict[str, RendezvousServer] = {}
        self._serving: RendezvousServer | None = None
        self._running = False

    def open_workspace(self, order: WorkspaceOrder) -> Workspace:
        self.reset()
        self._port_locks = self._held.enter_context(contextlib.closing(PortLocks(order.holder)))
        self._workspace = AttemptWorkspace(order, self._held)
        if order.serves_rendezvous and order.master_address:
            self._serving = self._idle_servers.pop(order.fork_server, None) or RendezvousServer(
                order.fork_server
            )
            self._serving.serve(order.master_address, self._workspace.paths.port, order.on_loopback)
        return self._workspace.paths

    def take_port(self, port: int, shared: bool) -> str | None:
        """Lock it until the workspace is closed, or name who is ahead."""
        return self._port_locks.take(port, shared)

    def permit_port(self, port: int) -> None:
        ports.permit(self._workspace.paths.folder, port)

    def close_workspace(self, stopped: bool) -> bool:
        """Whether the disk was full. Raises if the rendezvous store died, which voids the attempt."""
        if self._serving is not None:
            self._serving.serve("", 0)
            self._idle_servers[self._serving.fork_server], self._serving = self._serving, None
            if len(self._idle_servers) > _MAX_RENDEZVOUS_SERVERS:
                self._idle_servers.pop(next(iter(self._idle_servers))).close()
        if stopped:
            self._workspace.drop_unfinished_builds()
        full = self._workspace.disk_is_full()
        self.reset()
        return full

    def start(self, order: RankOrder) -> Heartbeat | RankObservation:
        ports.permit(order.workspace.folder, order.master[1])
        self._rank = Rank(order)
        self._running = True
        return self.watch(None)

    def watch(self, deep: bool | None) -> Heartbeat | RankObservation:
        seen = self._rank.watch(BEAT_SECONDS, deep)
        if isinstance(seen, RankObservation):
            self._end_rank()
        return seen

    def seal(self) -> None:
        self._rank.seal()

    def dump_stacks(self) -> None:
        self._rank.dump_stacks()

    def kill(self) -> RankObservation:
        seen = self._rank.kill()
        self._end_rank()
        return seen

    def _end_rank(self) -> None:
        if self._running:
            self._running = False
            self._rank.close()

    def reset(self) -> None:
        """Let go of whatever the last attempt left here."""
        self._end_rank()
        if self._serving is not None:
            self._serving.close()
            self._serving = None
        self._held.close()
