"""The store at which an attempt's ranks meet. As under torchrun, it is served outside them."""

import os
import socket

from matrix.core.errors import TransientError
from matrix.rankside import wire
from matrix.rankside.messages import ForkRendezvous, Refused, Serve, Serving
from matrix.supervision.keepers import KeptProcess

_ANSWER_SECONDS = 60


class RendezvousServer:
    """A fork of a fork server that serves one slot's attempts, one after the other."""

    def __init__(self, fork_server: str) -> None:
        self.fork_server = fork_server
        self._channel, theirs = socket.socketpair()
        self._channel.settimeout(_ANSWER_SECONDS)
        with theirs, open(os.devnull, "wb") as nowhere:
            self._process = KeptProcess(fork_server, ForkRendezvous(), [nowhere.fileno(), theirs.fileno()])

    def serve(self, host: str, port: int, on_loopback: bool = False) -> None:
        """Drop the last store and, unless `port` is 0, open a new one."""
        try:
            wire.send(self._channel, Serve(host, port, on_loopback))
            answer = wire.receive(self._channel)[0]
        except OSError:
            answer = None
        if not isinstance(answer, Serving):
            reason = answer.reason if isinstance(answer, Refused) else "it died"
            raise TransientError(f"the rendezvous store failed: {reason}")

    def close(self) -> None:
        self._process.close()
        self._channel.close()
