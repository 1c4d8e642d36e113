"""The little that a fork server does with torch itself."""

from __future__ import annotations

import datetime
import importlib
import importlib.util
import platform
import socket
import sys
import tempfile
import traceback

from .. import wire
from ..in_rank import loopback
from ..messages import Refused, Serve, Serving, TorchFacts

_STORE_TIMEOUT = datetime.timedelta(seconds=60)


def preload(modules: list[str], required: bool) -> str | None:
    """Import what exists. A failed import leaves debris, so its name is returned for a clean retry."""
    for name in modules:
        try:
            if required or _exists(name):
                importlib.import_module(name)
        except BaseException:
            traceback.print_exc()
            return name
    return None


def _exists(name: str) -> bool:
    parent = name.rpartition(".")[0]
    if parent and not (_exists(parent) and hasattr(importlib.import_module(parent), "__path__")):
        return False
    return importlib.util.find_spec(name) is not None


def describe() -> TorchFacts:
    import torch
    import torch.distributed as dist

    backends = []
    if dist.is_available():
        known = {"gloo", "nccl", "mpi", "ucc", "xccl"}
        backends = [name for name in sorted(known) if getattr(dist, f"is_{name}_available", bool)()]
    return TorchFacts(
        torch_version=str(torch.__version__),
        python=platform.python_version(),
        cuda=torch.version.cuda or getattr(torch.version, "hip", None),
        backends=backends,
        can_be_served=hasattr(sys.modules.get("torch.distributed.rendezvous"), "_create_c10d_store"),
    )


def forget_inherited_state() -> None:
    """What a new interpreter would not share with its peers. Python reseeds `random` by itself."""
    import torch

    torch.default_generator.seed()
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    tempfile.tempdir = None


def serve_rendezvous(channel: socket.socket) -> None:
    """Serve one attempt's rendezvous store at a time, outside its ranks, as torchrun's agent does."""
    stores: list[object] = []
    while True:
        request, _ = wire.receive(channel)
        if not isinstance(request, Serve):
            return
        stores.clear()
        try:
            if request.port:
                stores.append(_store(request))
        except Exception as error:
            wire.send(channel, Refused(str(error)))
        else:
            wire.send(channel, Serving())


def _store(request: Serve) -> object:
    from torch.distributed import TCPStore

    arguments = (request.host, request.port, 1, True, _STORE_TIMEOUT)
    if not request.on_loopback:
        return TCPStore(*arguments)
    store = TCPStore.__new__(TCPStore)
    options = {"use_libuv": False} if loopback.libuv_refuses_a_socket() else {}
    loopback.open_store(TCPStore.__init__, store, *arguments, **options)
    return store
