"""Locks on this machine's ports, for which the cells of all runs queue in the order in which they came.

Each is an abstract socket. Like a port, that belongs to the network namespace and dies with its holder, and
anyone can read its name.
"""

import contextlib
import re
import socket
import time
from typing import NamedTuple

from matrix.rankside import processes

_PREFIX = "torch-dist-matrix/port"
_NOT_IN_A_NAME = re.compile(r"[^\w.@ -]", re.ASCII)
_LONGEST_NAME = 48  # a socket's has 107 bytes in all


class _Ticket(NamedTuple):
    since: int
    is_shared: bool
    holder: str


class PortLocks:
    """Those of one attempt on one node. `holder` is what others are told of it."""

    def __init__(self, holder: str) -> None:
        self._holder = _NOT_IN_A_NAME.sub("_", holder)[-_LONGEST_NAME:]
        self._since: dict[int, int] = {}
        self._taken: set[int] = set()
        self._sockets = contextlib.ExitStack()

    def take(self, port: int, shared: bool = False) -> str | None:
        """Take it, or name who is ahead. Asking again keeps the place in the queue."""
        if port in self._taken:
            return None
        if port not in self._since:
            self._since[port] = time.monotonic_ns()
            self._bind(f"{_PREFIX}/{port}/{self._since[port]}/{int(shared)}/{self._holder}")
        for ticket in _queue_for(port):
            if ticket.since < self._since[port] and not (shared and ticket.is_shared):
                return ticket.holder
        # Two that come at once may each miss the other's ticket.
        if not (shared or self._bind(f"{_PREFIX}/{port}")):
            return "another cell"
        self._taken.add(port)
        return None

    def close(self) -> None:
        self._sockets.close()

    def _bind(self, name: str) -> bool:
        holder = socket.socket(socket.AF_UNIX)
        try:
            holder.bind(f"\0{name}")
        except OSError:
            holder.close()
            return False
        self._sockets.enter_context(holder)
        return True


def _queue_for(port: int) -> list[_Ticket]:
    pattern = rf"@{_PREFIX}/{port}/(\d+)/([01])/([\w.@ -]*)$"
    found = re.findall(pattern, processes.read("/proc/net/unix"), re.MULTILINE | re.ASCII)
    return sorted(_Ticket(int(since), shared == "1", holder) for since, shared, holder in found)
