"""Send the slot a copy of what this process prints.

The ranks of one launcher write to one pipe, in any order and even into each other's lines. Their numbers can
be compared only if we know who printed which.
"""

from __future__ import annotations

import os
import socket
import sys
from typing import Any

from . import Context

_connections: dict[int, socket.socket] = {}  # by process: a forked child must have its own


def start(context: Context) -> None:
    for stream in (sys.stdout, sys.stderr):
        if stream is not None:
            _copy(stream, context.settings["socket"])


def _copy(stream: Any, path: str) -> None:
    original, connections = stream.write, _connections

    def write(text: str) -> int:
        written: int = original(text)
        pid = os.getpid()
        try:
            if pid not in connections:
                connections[pid] = socket.socket(socket.AF_UNIX)
                connections[pid].settimeout(None)
                connections[pid].connect(path)
            connections[pid].sendall(text.encode(errors="replace"), socket.MSG_NOSIGNAL)
        except OSError:  # the slot has gone, which is none of the script's business
            pass
        return written

    stream.write = write
