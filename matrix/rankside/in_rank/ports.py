"""The patch `lock-fixed-ports`: use a port that the program chose only once the attempt has locked it."""

from __future__ import annotations

import contextlib
import functools
import os
import socket
import time
from typing import Any, Callable, Iterator

from ..messages import WantsPort
from . import reporter

_POLL_SECONDS = 0.002
_LAST_PORT = 65535


def permit_file(folder: str, port: int) -> str:
    """It exists once the processes of the attempt may use that port."""
    return os.path.join(folder, f"port{port}")


def permit(folder: str, port: int) -> None:
    open(permit_file(folder, port), "w").close()


@contextlib.contextmanager
def using(port: object, chosen: Callable[[], int]) -> Iterator[None]:
    """If another cell has the port, this attempt is ended here. For port 0, `chosen` gives the kernel's."""
    folder = reporter.attempt_folder()
    if folder and isinstance(port, int) and 0 < port <= _LAST_PORT:
        if not os.path.exists(permit_file(folder, port)) and reporter.could_report(WantsPort(int(port))):
            while not os.path.exists(permit_file(folder, port)):
                time.sleep(_POLL_SECONDS)
    yield
    if folder and port == 0:
        with contextlib.suppress(OSError, AttributeError):
            permit(folder, chosen())


def watch_sockets(is_in_force: Callable[[], bool]) -> None:
    """`connect_ex` is how launchers ask whether their port is free."""
    for name in ("bind", "connect_ex"):
        setattr(socket.socket, name, _locking(getattr(socket.socket, name), is_in_force))


def _locking(original: Callable[..., Any], is_in_force: Callable[[], bool]) -> Callable[..., Any]:
    @functools.wraps(original)
    def locking(self: socket.socket, address: Any) -> Any:
        is_on_ip = self.family in (socket.AF_INET, socket.AF_INET6) and isinstance(address, tuple)
        port = address[1] if is_in_force() and is_on_ip and len(address) > 1 else None
        with using(port, lambda: self.getsockname()[1]):
            return original(self, address)

    return locking
