"""Messages as JSON lines over Unix sockets, optionally with file descriptors."""

from __future__ import annotations

import array
import json
import socket
from typing import Sequence

from . import messages
from .messages import Message

START = b'["'  # of every line of ours


def encode(message: Message) -> bytes:
    return json.dumps([type(message).__name__, *message]).encode() + b"\n"


def decode(line: bytes) -> Message:
    name, *values = json.loads(line)
    message: Message = getattr(messages, name)(*values)
    return message


def send(connection: socket.socket, message: Message, fds: Sequence[int] = ()) -> None:
    data = encode(message)
    if fds:
        rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", fds))]
        data = data[connection.sendmsg([data], rights, socket.MSG_NOSIGNAL) :]
    if data:
        connection.sendall(data, socket.MSG_NOSIGNAL)


def receive(connection: socket.socket) -> tuple[Message | None, list[int]]:
    """Receive one message from a peer that sends no more until it is answered; None if it has gone."""
    data, fds = b"", array.array("i")
    while not data.endswith(b"\n"):
        try:
            chunk, extra, _, _ = connection.recvmsg(1 << 16, socket.CMSG_SPACE(4 * fds.itemsize))
        except ConnectionError:
            chunk, extra = b"", []
        for _, _, raw in extra:
            fds.frombytes(raw)
        if not chunk:
            return None, list(fds)
        data += chunk
    return decode(data), list(fds)
