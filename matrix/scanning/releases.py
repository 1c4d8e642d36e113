"""Ask an installed torch what it has. Its answers are kept, so most scans need not import it."""

import contextlib
import json
import os
import subprocess
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import IO, Any, Literal

from packaging.version import Version

from matrix import rankside
from matrix.scanning.memo import Memo
from matrix.scanning.order import Interpreter
from matrix.scanning.outline import Parameters, Path

_START = """
import importlib.machinery, importlib.util, sys
spec = importlib.machinery.ModuleSpec("_matrix_rank", None, is_package=True)
spec.submodule_search_locations = [sys.argv.pop()]
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
importlib.import_module("_matrix_rank.api_facts.server").serve()
"""
# torch would import the packages that offer it a backend, and the project may be one.
_VARIABLES = {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0", "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}


class ScanError(Exception):
    pass


@dataclass(frozen=True)
class Facts:
    state: Literal["present", "missing", "unknown"]
    home: str | None = None  # where a module, class or function is defined, and under which name
    file: str | None = None
    signatures: list[Parameters] | None = None  # None: they cannot be told
    is_native: bool = False
    tensors: list[bool] = field(default_factory=list)  # which of an operator's arguments are
    deprecated: str | None = None
    deprecated_arguments: dict[str, str] = field(default_factory=dict)
    abstract: list[str] = field(default_factory=list)  # the methods that a subclass must have
    names: list[str] = field(default_factory=list)  # only for the step `dir()`
    # Of one that is missing.
    owner_exists: bool = False
    is_in_the_stubs: bool = False  # of torch's C++
    is_in_the_source: bool = False  # of its module, which binds it under some condition
    refuses_new: bool = False  # its owner, such as a config, raises if it is assigned
    why: str | None = None  # it is unknown, since a module cannot be imported
    needs: str | None = None  # the package without which it cannot


class Release:
    def __init__(self, interpreter: Interpreter, memo: Memo) -> None:
        self._interpreter, self._memo = interpreter, memo
        self._answers: dict[Path | None, dict[str, Any]] = memo.get("facts", interpreter) or {}
        self._kept = len(self._answers)
        self._facts: dict[Path, Facts] = {}
        self._process: subprocess.Popen[str] | None = None
        self._resources = contextlib.ExitStack()

    @property
    def version(self) -> str:
        return str(self._build["version"]).partition("+")[0]

    @property
    def numbers(self) -> tuple[int, ...]:
        return Version(self.version).release

    @property
    def folder(self) -> str:
        return str(self._build["folder"])

    @property
    def parts(self) -> set[str]:
        """The devices and backends that it was built with."""
        return set(self._build["parts"])

    def facts(self, path: Path) -> Facts:
        if path not in self._facts:
            if path not in self._answers:
                self._answers[path] = self._ask(path)
            answer = dict(self._answers[path])
            if answer.get("signatures"):
                answer["signatures"] = [tuple(map(tuple, each)) for each in answer["signatures"]]
            self._facts[path] = Facts(**answer)
        return self._facts[path]

    def learn(self, paths: Iterable[Path]) -> None:
        for path in paths:
            self.facts(path)

    def close(self) -> None:
        self._stop()
        if len(self._answers) > self._kept:
            self._memo.put(self._answers, "facts", self._interpreter)

    @property
    def _build(self) -> dict[str, Any]:
        if None not in self._answers:
            self._started()
        return self._answers[None]

    def _ask(self, path: Path) -> dict[str, Any]:
        questions, answers = self._started()
        print(json.dumps(path), file=questions, flush=True)
        if line := answers.readline():
            return dict(json.loads(line))
        self._stop()
        return {"state": "unknown", "why": f"torch died when asked for {path.dotted}"}

    def _started(self) -> tuple[IO[str], IO[str]]:
        if is_new := self._process is None:
            python, is_borrowed, _ = self._interpreter
            folder = self._resources.enter_context(tempfile.TemporaryDirectory())
            log = self._resources.enter_context(tempfile.TemporaryFile("w+", errors="replace"))
            self._process = subprocess.Popen(
                [python, *(["-B"] if is_borrowed else ["-E", "-s"]), "-c", _START, *rankside.__path__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=folder,
                env=os.environ | _VARIABLES | {"TMPDIR": folder},
                text=True,
            )
        assert self._process and self._process.stdin and self._process.stdout
        if is_new:
            # A start-up file of the interpreter's may print first.
            about = next((line for line in self._process.stdout if line.startswith('{"version"')), None)
            if about is None:
                self._process.wait()
                log.seek(0)
                raise ScanError(f"{python} cannot import torch: {log.read().strip().rpartition(chr(10))[2]}")
            self._answers[None] = json.loads(about)
        return self._process.stdin, self._process.stdout

    def _stop(self) -> None:
        with self._resources:
            if process := self._process:
                self._process = None
                with process:
                    process.kill()
