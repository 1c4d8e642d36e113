"""The patch `store-on-loopback`. torch's store listens on every interface, and asks nobody for a password."""

from __future__ import annotations

import contextlib
import os
import socket
import stat
from typing import Any, Callable

from .release import torch_release

ADDRESS = "127.0.0.1"
_PARAMETERS = (
    "host_name port world_size is_master timeout wait_for_workers multi_tenant master_listen_fd use_libuv"
).split()


def open_store(init: Callable[..., None], store: Any, *args: Any, **kwargs: Any) -> None:
    """Do as `TCPStore.__init__`, for a store whose clients are all on this machine."""
    given = {**dict(zip(_PARAMETERS, args)), **kwargs}
    host, port = given.get("host_name"), given.get("port")
    if not (isinstance(host, str) and isinstance(port, int)) or given.get("master_listen_fd") is not None:
        return init(store, *args, **kwargs)
    changes: dict[str, Any] = {}
    if host not in (ADDRESS, "localhost") and _is_this_machine(host):
        changes["host_name"] = ADDRESS
    listener = _listener(port) if given.get("is_master") and _takes_a_socket(given) else None
    if listener is not None:
        changes.update(port=listener.getsockname()[1], master_listen_fd=listener.detach())
    args = (*(changes.pop(name, value) for name, value in zip(_PARAMETERS, args)), *args[len(_PARAMETERS) :])
    init(store, *args, **{**kwargs, **changes})
    if given.get("is_master") and listener is None:
        _hear_only_loopback(getattr(store, "port", port))


def libuv_refuses_a_socket() -> bool:
    """Whether this release's default server cannot be given a socket, though the older server can."""
    return (2, 4) <= torch_release() < (2, 8)


def _takes_a_socket(given: dict[str, Any]) -> bool:
    release = torch_release()
    uses_libuv = given.get("use_libuv", release >= (2, 4))
    return release >= ((2, 8) if uses_libuv else (2, 1))


def _is_this_machine(host: str) -> bool:
    with contextlib.suppress(OSError, UnicodeError), socket.socket() as trial:
        trial.bind((host, 0))
        return True
    return False


def _listener(port: int) -> socket.socket | None:
    """Listen, unless the port is taken. torch then shares its server there, or fails in its own words."""
    listener = socket.socket()
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((ADDRESS, port))
        listener.listen(socket.SOMAXCONN)
    except (OSError, OverflowError):
        listener.close()
        return None
    return listener


def _hear_only_loopback(port: int) -> None:
    """Tie the socket that torch has opened to that interface."""
    for fd in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            if not stat.S_ISSOCK(os.fstat(fd).st_mode):
                continue
            # Not `socket(fileno=…)`, which may change whether it blocks.
            with socket.socket() as view:
                os.dup2(fd, view.fileno(), inheritable=False)
                is_on_ip = view.getsockopt(socket.SOL_SOCKET, socket.SO_DOMAIN) != socket.AF_UNIX
                if is_on_ip and view.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                    if view.getsockname()[1] == port:
                        view.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
