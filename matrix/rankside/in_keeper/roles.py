"""What a process of ours can be asked to become: a keeper, a fork server, a rendezvous server or a rank."""

from __future__ import annotations

import gc
import json
import os
import signal
import socket
import sys
import tempfile
import weakref
from typing import NoReturn

from .. import dns, folders, processes, wire
from ..in_rank import patches, probes, reporter, script
from ..messages import Exec, ForkAnotherServer, ForkRank, ImportFailed, RootIsReady, TorchFacts
from . import strays, torch_side
from .keeper import Keeper


def main() -> None:
    role, *arguments = sys.argv[1:]
    channel = socket.socket(fileno=int(arguments[0]))
    channel.set_inheritable(False)
    if role == "root":
        _be_root(channel, arguments[1], ends_strays=arguments[2] == "True")
    if arguments[2:]:
        _be_ready(channel, arguments[1], TorchFacts(*json.loads(arguments[2])))
    _be_fork_server(channel, arguments[1], ["torch", "torch.distributed"], required=True)


def _be_root(lifeline: socket.socket, parent: str, ends_strays: bool) -> NoReturn:
    # Ray kills an actor's children and process group. We must outlive that to clean up.
    if os.fork():
        os._exit(0)
    os.setsid()
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, lambda *_: None)  # unlike SIG_IGN, a handler is not inherited over exec
    root, scratch = os.getpid(), tempfile.mkdtemp(prefix="matrix-", dir=parent)
    try:
        keeper = Keeper(os.path.join(scratch, "root"), lifeline)
        wire.send(lifeline, RootIsReady(scratch))  # which raises if our owner has gone already
        _serve(keeper)
    finally:
        if os.getpid() == root:  # and not a child that we forked
            if ends_strays:
                strays.end_those_of(scratch)
            folders.remove(scratch)
    os._exit(0)


def _be_fork_server(lifeline: socket.socket, path: str, modules: list[str], required: bool) -> NoReturn:
    gc.disable()  # imports make little garbage, and collecting during them is a fifth of their time
    broken = torch_side.preload(modules, required)
    if broken is not None:
        wire.send(lifeline, ImportFailed(broken))
        os._exit(0)
    facts = torch_side.describe()
    gc.freeze()  # or each rank's first collection would copy every page
    gc.enable()
    for finalizer in weakref.finalize._registry.values():  # type: ignore[attr-defined]
        finalizer.atexit = False  # torch's own only unregister operators, which is teardown
    processes.use_huge_pages()
    _be_ready(lifeline, path, facts)


def _be_ready(lifeline: socket.socket, path: str, facts: TorchFacts) -> NoReturn:
    keeper = Keeper(path, lifeline)
    wire.send(lifeline, facts)
    _serve(keeper)
    os._exit(0)


def _serve(keeper: Keeper) -> None:
    forked = keeper.serve()
    if forked is None:
        return
    request, (output, *others) = forked
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.close(output)
    if isinstance(request, Exec):
        _exec(request, others)
    if isinstance(request, ForkRank):
        _be_forked_rank(request)
    channel = socket.socket(fileno=others[0])
    if isinstance(request, ForkAnotherServer):
        _be_fork_server(channel, request.path, request.modules, required=False)
    with dns.without_dns_for("localhost"):
        torch_side.serve_rendezvous(channel)
    os._exit(0)


def _exec(request: Exec, fds: list[int]) -> NoReturn:
    os.chdir(request.cwd)
    patches.begin_rank(request.env)
    for fd in fds:
        os.set_inheritable(fd, True)
    argv = [str(fds[0]) if argument is None else argument for argument in request.argv]
    os.execvpe(argv[0], argv, request.env)


def _be_forked_rank(request: ForkRank) -> NoReturn:
    os.chdir(request.cwd)
    os.environ.update(request.env)
    patches.begin_rank(request.env)
    torch_side.forget_inherited_state()
    reporter.connect()
    probes.start()
    script.leave_quickly(script.run(request.argv))
