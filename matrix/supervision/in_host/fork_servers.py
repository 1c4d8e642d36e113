"""Warm processes on one node that have imported torch, from which ranks are forked."""

import itertools
import json
import logging
import os
import select
import socket
import tempfile

from matrix.core.errors import InfraError
from matrix.rankside import wire
from matrix.rankside.messages import Exec, ForkAnotherServer, ImportFailed, Request, TorchFacts
from matrix.supervision.in_host import known_torches
from matrix.supervision.keepers import ENTRY_POINT, KeptProcess, RootKeeper
from matrix.supervision.orders import ForkServer, Interpreter
from matrix.supervision.variables import interpreter_variables

logger = logging.getLogger(__name__)
_IMPORT_SECONDS = 600


class _BrokenImport(InfraError):
    def __init__(self, module: str | None, output: str) -> None:
        last_line = output.strip().rpartition("\n")[2] or "the interpreter died"
        super().__init__(f"cannot import {module or 'torch'}: {last_line}")
        self.module = module

    def __reduce__(self) -> tuple[type[InfraError], tuple[str]]:
        return InfraError, (str(self),)


def _is_readable(lifeline: socket.socket, seconds: int) -> bool:
    poller = select.poll()
    poller.register(lifeline, select.POLLIN)
    return bool(poller.poll(seconds * 1000))


class ForkServers:
    def __init__(self) -> None:
        self._root = RootKeeper()
        self.scratch = self._root.scratch  # a folder that goes when the run does
        self._numbers = itertools.count()
        self._live: dict[str, tuple[KeptProcess, socket.socket]] = {}

    def start_fork_server(self, interpreter: Interpreter) -> ForkServer:
        path = self._new_path()
        known = known_torches.load(interpreter) if interpreter.only_launches else None
        defaults = {}
        if interpreter.compile_cache:
            # Only C++ builds are reused, by the hash of their source. Tracing and lowering run anew.
            defaults = {
                "TORCHINDUCTOR_CACHE_DIR": interpreter.compile_cache,
                "TORCHINDUCTOR_FX_GRAPH_CACHE": "0",
                "TORCHINDUCTOR_AUTOGRAD_CACHE": "0",
                "TORCHINDUCTOR_CPP_CACHE_PRECOMPILE_HEADERS": "0",  # it would be rebuilt in every run
            }
        env = interpreter_variables(interpreter, defaults)
        # With no GPU in sight, no import can initialise CUDA before a fork.
        env.update(CUDA_VISIBLE_DEVICES="", TMPDIR=self._root.scratch)
        argv = [interpreter.python, ENTRY_POINT, "fork-server", None, path]
        if known:  # its torch would be imported only to be described
            argv.append(json.dumps(known))
        logger.debug("starting the fork server %s with %s", path, interpreter.python)
        server = self._launch(self._root.path, Exec(argv, env, self._root.scratch), path)
        if interpreter.only_launches and not known:
            known_torches.save(interpreter, server.facts)
        return server

    def extend_fork_server(self, base: ForkServer, modules: tuple[str, ...]) -> ForkServer:
        """Fork `base`, and have it also import those of `modules` that import cleanly."""
        wanted = list(modules)
        while True:
            path = self._new_path()
            logger.debug(
                "starting the fork server %s from %s, with %d more modules", path, base.path, len(wanted)
            )
            try:
                return self._launch(base.path, ForkAnotherServer(path, wanted), path)
            except _BrokenImport as broken:
                if broken.module is None:
                    raise
                wanted.remove(broken.module)

    def stop_fork_server(self, server: ForkServer) -> None:
        if server.path in self._live:
            for end in self._live.pop(server.path):
                end.close()

    def is_alive(self, server: ForkServer) -> bool:
        return server.path in self._live and not _is_readable(self._live[server.path][1], 0)

    def close(self) -> None:
        self._root.close()

    def _new_path(self) -> str:
        return os.path.join(self._root.scratch, f"t{next(self._numbers)}")

    def _launch(self, keeper: str, request: Request, path: str) -> ForkServer:
        lifeline, theirs = socket.socketpair()
        with tempfile.TemporaryFile(dir=self._root.scratch) as output:
            with theirs:
                process = KeptProcess(keeper, request, [output.fileno(), theirs.fileno()])
            reply = wire.receive(lifeline)[0] if _is_readable(lifeline, _IMPORT_SECONDS) else None
            if not isinstance(reply, TorchFacts):
                process.close()
                lifeline.close()
                output.seek(max(0, output.seek(0, os.SEEK_END) - 4000))
                module = reply.module if isinstance(reply, ImportFailed) else None
                raise _BrokenImport(module, output.read().decode(errors="replace"))
        self._live[path] = (process, lifeline)
        return ForkServer(path, reply)
