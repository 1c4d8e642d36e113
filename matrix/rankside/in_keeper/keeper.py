"""A process that forks children on request and leaves nothing of them behind.

A child lives as long as the connection that asked for it, and the keeper as long as its lifeline.
Children adopt their own orphans, so any other process that turns up here belongs to one that is over.
"""

from __future__ import annotations

import contextlib
import os
import select
import signal
import socket
import time

from .. import processes, wire
from ..messages import Answer, Forked, Gone, Message, Refused

_SWEEP_SECONDS = 0.005
_DYING_SECONDS = 30  # a process that is stuck in a driver ignores even SIGKILL


class _DyingChild:
    """A child that has ended or been killed. It is reported only once its processes have left its GPU."""

    def __init__(self, connection: socket.socket, pids: list[int]) -> None:
        self.connection, self.pids = connection, set(pids)
        self.code = -int(signal.SIGKILL)
        self.deadline = time.monotonic() + _DYING_SECONDS


class Keeper:
    def __init__(self, path: str, lifeline: socket.socket) -> None:
        processes.adopt_orphans()
        self._lifeline = lifeline
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(path)
        self._listener.listen(1024)
        self._running: dict[int, socket.socket] = {}
        self._ending: dict[int, _DyingChild] = {}
        self._survivors: set[int] = set()
        self._wake_read, self._wake_write = socket.socketpair()
        self._wake_write.setblocking(False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(self._wake_write.fileno(), warn_on_full_buffer=False)

    def serve(self) -> tuple[Message, list[int]] | None:
        """Return the request in each forked child, and None in the keeper once its lifeline is cut."""
        while True:
            ready = self._wait()
            if self._lifeline.fileno() in ready:
                self._kill_everything()
                return None
            for pid in [pid for pid, connection in self._running.items() if connection.fileno() in ready]:
                self._ending[pid] = _DyingChild(self._running.pop(pid), processes.family(pid))
                _kill(pid)
            if self._wake_read.fileno() in ready:
                self._wake_read.recv(4096)
            self._reap()
            if self._listener.fileno() in ready:
                request = self._fork()
                if request is not None:
                    return request

    def _wait(self) -> set[int]:
        poller = select.poll()
        for source in [self._lifeline, self._listener, self._wake_read, *self._running.values()]:
            poller.register(source, select.POLLIN)
        return {fd for fd, _ in poller.poll(_SWEEP_SECONDS * 1000 if self._ending else None)}

    def _fork(self) -> tuple[Message, list[int]] | None:
        connection, _ = self._listener.accept()
        request, fds = wire.receive(connection)
        try:
            pid = os.fork() if request is not None else None
        except OSError as error:
            pid = None
            _tell(connection, Refused(f"cannot fork: {error}"))
        if pid == 0 and request is not None:
            connection.close()
            self._become_child()
            return request, fds
        for fd in fds:
            os.close(fd)
        if pid is None:
            connection.close()
        else:
            self._running[pid] = connection
            _tell(connection, Forked(pid))
        return None

    def _become_child(self) -> None:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        own = [self._lifeline, self._listener, self._wake_read, self._wake_write]
        for connection in [*own, *self._connections()]:
            connection.close()
        os.setsid()

    def _connections(self) -> list[socket.socket]:
        return [*self._running.values(), *(ending.connection for ending in self._ending.values())]

    def _reap(self) -> None:
        just_ended = []
        with contextlib.suppress(ChildProcessError):
            while True:
                pid, status = os.waitpid(-1, os.WNOHANG)
                if pid == 0:
                    break
                self._survivors.discard(pid)
                if pid in self._running:
                    self._ending[pid] = _DyingChild(self._running.pop(pid), [])
                if pid in self._ending:
                    self._ending[pid].code = processes.return_code(status)
                    just_ended.append(self._ending[pid])
        if self._ending:
            self._report_ends(just_ended)

    def _report_ends(self, just_ended: list[_DyingChild]) -> None:
        left = self._kill_leftovers()
        unclaimed = left.difference(*(ending.pids for ending in self._ending.values()))
        for ending in just_ended or self._ending.values():
            ending.pids |= unclaimed
        for pid, ending in list(self._ending.items()):
            survivors = ending.pids & left
            if not survivors or time.monotonic() > ending.deadline:
                self._survivors |= survivors
                _tell(ending.connection, Gone(ending.code, sorted(survivors)))
                self._ending.pop(pid).connection.close()

    def _kill_leftovers(self) -> set[int]:
        """All that belongs to no running child, and has not been given up on."""
        orphans = [pid for pid in processes.children(os.getpid()) if pid not in self._running]
        left = {pid for orphan in orphans for pid in processes.family(orphan)} - self._survivors
        for pid in left:
            _kill(pid)
        return left

    def _kill_everything(self) -> None:
        # Hang up first, with no exit code: these deaths must not read as the children's own.
        for connection in self._connections():
            connection.close()
        self._running, self._ending = {}, {}
        deadline = time.monotonic() + _DYING_SECONDS
        while self._kill_leftovers() and time.monotonic() < deadline:
            time.sleep(_SWEEP_SECONDS)
            self._reap()


def _kill(pid: int) -> None:
    for kill in (os.killpg, os.kill):
        with contextlib.suppress(OSError):
            kill(pid, signal.SIGKILL)


def _tell(connection: socket.socket, message: Answer) -> None:
    with contextlib.suppress(OSError):
        wire.send(connection, message)
