"""Send the slot a copy of what this process prints.

The ranks of one launcher write to one pipe, in any order and even into each other's lines. The copy gives
each a log of its own, and tells whose numbers are whose. The pipe is left as it is.
"""

from __future__ import annotations

import os
import socket
import sys
from functools import partial

from .. import taps
from . import Context

_connections: dict[int, socket.socket] = {}  # by process: a forked child must have its own


def start(context: Context) -> None:
    for stream in (sys.stdout, sys.stderr):
        if stream is not None:
            taps.tap_stream(stream, partial(_send, context.settings["socket"]))


def _send(path: str, text: str) -> None:
    pid = os.getpid()
    if pid not in _connections:
        _connections[pid] = socket.socket(socket.AF_UNIX)
        _connections[pid].settimeout(None)
        _connections[pid].connect(path)
    _connections[pid].sendall(text.encode(errors="replace"), socket.MSG_NOSIGNAL)
