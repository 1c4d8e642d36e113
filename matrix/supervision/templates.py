"""Warm processes on one node that have imported torch, from which ranks are forked."""

import itertools
import os
import select
import socket
import tempfile
from dataclasses import dataclass

from matrix.errors import InfraError
from matrix.rankside import wire
from matrix.supervision.keepers import ENTRY_POINT, Job, RootKeeper
from matrix.supervision.variables import Interpreter, interpreter_variables

_IMPORT_SECONDS = 600


@dataclass(frozen=True)
class TorchFacts:
    torch_version: str
    python: str
    cuda: str | None
    backends: list[str]
    agent_store: bool  # whether its ranks can use a store that is served for them, as by torchrun


@dataclass(frozen=True)
class Template:
    path: str
    facts: TorchFacts


class _BrokenImport(InfraError):
    def __init__(self, module: str | None, output: str) -> None:
        last_line = output.strip().rpartition("\n")[2] or "the interpreter died"
        super().__init__(f"cannot import {module or 'torch'}: {last_line}")
        self.module = module

    def __reduce__(self) -> tuple[type[InfraError], tuple[str]]:
        return InfraError, (str(self),)


class Templates:
    def __init__(self) -> None:
        self._root = RootKeeper()
        self._numbers = itertools.count()
        self._live: dict[str, tuple[Job, socket.socket]] = {}

    def start(self, interpreter: Interpreter) -> Template:
        path = self._new_path()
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
        argv = [interpreter.python, ENTRY_POINT, "template", None, path]
        request = {"kind": "exec", "argv": argv, "env": env, "cwd": self._root.scratch, "rank": False}
        return self._launch(self._root.path, request, path)

    def extend(self, base: Template, modules: tuple[str, ...]) -> Template:
        """A fork of `base` that has also imported those of `modules` that import cleanly."""
        wanted = list(modules)
        while True:
            path = self._new_path()
            try:
                return self._launch(base.path, {"kind": "template", "path": path, "modules": wanted}, path)
            except _BrokenImport as broken:
                if broken.module is None:
                    raise
                wanted.remove(broken.module)

    def stop(self, template: Template) -> None:
        if template.path in self._live:
            for end in self._live.pop(template.path):
                end.close()

    def is_alive(self, template: Template) -> bool:
        if template.path not in self._live:
            return False
        poller = select.poll()
        poller.register(self._live[template.path][1], select.POLLIN)
        return not poller.poll(0)

    def close(self) -> None:
        self._root.close()

    def _new_path(self) -> str:
        return os.path.join(self._root.scratch, f"t{next(self._numbers)}")

    def _launch(self, keeper: str, request: wire.Message, path: str) -> Template:
        lifeline, theirs = socket.socketpair()
        with tempfile.TemporaryFile(dir=self._root.scratch) as output:
            with theirs:
                job = Job(keeper, request, [output.fileno(), theirs.fileno()])
            poller = select.poll()
            poller.register(lifeline, select.POLLIN)
            reply = wire.receive(lifeline)[0] if poller.poll(_IMPORT_SECONDS * 1000) else None
            if reply is None or "broken" in reply:
                job.close()
                lifeline.close()
                output.seek(max(0, output.seek(0, os.SEEK_END) - 4000))
                raise _BrokenImport((reply or {}).get("broken"), output.read().decode(errors="replace"))
        self._live[path] = (job, lifeline)
        return Template(path, TorchFacts(**reply["facts"]))
