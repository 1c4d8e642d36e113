"""Which cluster a run uses. Decided without Ray, whose network settings are fixed at its import."""

import os
import socket
from pathlib import Path

import psutil

from matrix.core.errors import InfraError, InputError

_CONNECT_SECONDS = 3


def choose_address(given: str | None) -> str | None:
    """The address of a running cluster, or None for an embedded one."""
    origin, address = ("--address", given) if given else ("RAY_ADDRESS", os.environ.get("RAY_ADDRESS"))
    if address == "local":
        return None
    if not address or address == "auto":
        started = started_here()
        running = started if started and _problem_with(started) is None else None
        if address and not running:
            raise InfraError(
                f"{origin} is auto, but no cluster runs here; use `ray start --head` or --address local"
            )
        return running
    host, _, port = address.rpartition(":")
    if "://" in address or not host or not port.isdigit() or not 0 < int(port) < 65536:
        raise InputError(
            f"{origin}: '{address}' is not HOST:PORT, auto or local. Run matrix on a node of the cluster "
            "(`ray submit` and `ray job submit` do that) and name the head's GCS port, by default 6379"
        )
    if problem := _problem_with(address):
        raise InfraError(f"no Ray answers at {address} ({problem}); check {origin}, or use --address local")
    if not _is_a_node():  # Ray would wait in silence for a raylet here
        raise InfraError(
            f"this machine is not a node of the cluster at {address}. Run matrix on one "
            f"(`ray submit` and `ray job submit` do that), or join with `ray start --address {address}`"
        )
    return address


def started_here() -> str | None:
    """What `ray start` last wrote down. The cluster may be long gone."""
    try:
        return (_ray_folder() / "ray_current_cluster").read_text().strip() or None
    except (OSError, UnicodeError):
        return None


def _ray_folder() -> Path:
    return Path(os.environ.get("RAY_TMPDIR") or os.environ.get("TMPDIR") or "/tmp", "ray")


def _is_a_node() -> bool:
    """Whether a raylet runs here. A container beside its own sees its socket but not its process."""
    return any(_ray_folder().glob("session_latest/sockets/raylet*")) or any(
        process.info["name"] == "raylet" for process in psutil.process_iter(["name"])
    )


def _problem_with(address: str) -> str | None:
    host, _, port = address.rpartition(":")
    try:
        with socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS) as connection:
            # A gRPC server answers the HTTP/2 preface with its settings: frame type 4.
            connection.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0")
            answer = connection.recv(9)
    except (OSError, ValueError, OverflowError) as error:
        return getattr(error, "strerror", None) or str(error)
    return None if answer[3:4] == b"\4" or os.environ.get("RAY_USE_TLS") else "something else listens there"
