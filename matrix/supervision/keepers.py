"""The client's end of a keeper (see `rankside.in_keeper.keeper`)."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from matrix import rankside
from matrix.core.errors import InfraError, TransientError
from matrix.rankside import wire
from matrix.rankside.in_keeper.strays import CLEANS_UP_VARIABLE
from matrix.rankside.messages import Forked, Gone, Refused, Request, RootIsReady

A = TypeVar("A", Forked, Gone)
BOOT_FOLDER = Path(rankside.__file__).parent / "boot"
ENTRY_POINT = str(BOOT_FOLDER / "matrix_rank.py")
# Unix sockets (ours, Ray's, multiprocessing's) live in here, and their paths end at 107 bytes.
_LONGEST_TEMP_FOLDER = 16


class KeptProcess:
    """A process forked by a keeper. It is killed, with all its descendants, when this is closed."""

    def __init__(self, keeper: str, request: Request, fds: Sequence[int]) -> None:
        self.survivors: tuple[int, ...] = ()
        self.connection = socket.socket(socket.AF_UNIX)
        self._replies = self.connection.makefile("rb", buffering=0)
        try:
            self.connection.connect(keeper)
            wire.send(self.connection, request, fds)
        except OSError as error:
            self.close()
            raise TransientError(f"the process that starts ranks is gone: {error}") from error
        self.pid = self._answer(Forked).pid

    def _answer(self, kind: type[A]) -> A:
        try:
            line = self._replies.readline()
        except OSError:
            line = b""
        answer = wire.decode(line) if line else None
        if not isinstance(answer, kind):
            self.close()
            raise TransientError(
                answer.reason if isinstance(answer, Refused) else "the process that starts ranks died"
            )
        return answer

    def wait(self) -> int:
        """The return code, once the process and all its descendants are gone, or have been given up on."""
        gone = self._answer(Gone)
        self.close()
        self.survivors = tuple(gone.survivors)
        return gone.code

    def kill(self) -> int:
        with contextlib.suppress(OSError):
            self.connection.shutdown(socket.SHUT_WR)
        return self.wait()

    def close(self) -> None:
        self._replies.close()
        self.connection.close()


class RootKeeper:
    """The ancestor of everything a run starts on a node. It cleans up however its owner ends."""

    def __init__(self, ends_strays: bool = False) -> None:
        """`ends_strays`: it also ends the processes that `rankside.in_keeper.strays` finds."""
        parent = tempfile.gettempdir()
        parent = parent if len(os.fsencode(parent)) <= _LONGEST_TEMP_FOLDER else "/tmp"
        self._lifeline, theirs = socket.socketpair()
        with theirs:
            # It makes its folder itself, beyond Ctrl-C's reach, so that there is never one without a keeper.
            subprocess.run(
                [sys.executable, ENTRY_POINT, "root", str(theirs.fileno()), parent, str(ends_strays)],
                env={**os.environ, "PYTHONPATH": str(BOOT_FOLDER), CLEANS_UP_VARIABLE: "1"},
                cwd="/",
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
                check=False,
            )
        if not isinstance(ready := wire.receive(self._lifeline)[0], RootIsReady):
            raise InfraError(f"the process that starts ranks could not start, or cannot write to {parent}")
        self.scratch = ready.scratch
        self.path = os.path.join(self.scratch, "root")

    def close(self) -> None:
        """Return once every process and the scratch folder are gone."""
        with contextlib.suppress(OSError), self._lifeline:
            self._lifeline.shutdown(socket.SHUT_WR)
            self._lifeline.recv(1)
