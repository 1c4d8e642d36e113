"""Build on this machine, ahead of need, what a node builds for a cell."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from matrix.core.errors import InfraError
from matrix.core.redaction import Redactor
from matrix.core.text import listed
from matrix.core.url_secrets import hidden
from matrix.environments import builder, packages
from matrix.environments.cache import Cache, Say
from matrix.environments.packages import Layer
from matrix.environments.request import Installed, Lock
from matrix.planning.software import Software
from matrix.spec.project import write_entries


class Built(NamedTuple):
    lines: list[str]  # that say what it is
    lock: Lock


class Prebuilder:
    def __init__(self, cache: Cache, cuda: Mapping[str, str | None], say: Say) -> None:
        """`cuda`: the CUDA build for each request's key."""
        self._cache, self._cuda, self._say = cache, cuda, say
        self._built: dict[Software, Built | None] = {}

    def build(self, software: Software) -> Built | None:
        """None if it cannot be built, which has then been said."""
        request = software.torch

        def say(text: str) -> None:
            self._say(Redactor({"index": request.index or ""}).name(f"torch {request.label}: {text}"))

        if software not in self._built:
            try:
                self._built[software] = self._build(software, say)
            except InfraError as error:
                say(f"cannot build it: {error}")
                self._built[software] = None
        return self._built[software]

    def _build(self, software: Software, say: Say) -> Built:
        request, wanted, project, old_side = software
        old = self.build(old_side) if old_side and old_side.packages else None
        base = builder.build(self._cache, request, self._cuda.get(request.key), None, say)
        lines = [f"torch {request.label} ({base.source}): {base.python}"]
        if not (layer := Layer.of(base, request, wanted)):
            return Built(lines, {})
        with tempfile.TemporaryDirectory(prefix="matrix-project-") as scratch:
            write_entries(Path(copy := f"{scratch}/project"), project.entries if project else ())
            installed = packages.install(self._cache, layer, copy, None, old.lock if old else {}, say)
            notes = list(installed.lock.get("notes", ()))
            if wanted.is_a_target and wanted.files:
                notes += filter(None, [packages.target_lock(self._cache, layer, installed, copy).problem])
            self._fetch_what_local_builds_need(layer, installed, scratch, say)
        if installed.python != base.python:
            lines.append(f"torch {request.label}, with the conda packages that it needs: {installed.python}")
        if wanted.files:
            files = listed(wanted.files.names)
            lines.append(f"torch {request.label}, with the packages of {files}: {installed.folder}")
        return Built([*lines, *(f"Warning: {hidden(note)}." for note in notes)], installed.lock)

    def _fetch_what_local_builds_need(
        self, layer: Layer, installed: Installed, scratch: str, say: Say
    ) -> None:
        """Each run builds the project's own packages. Building them once puts their tools in the cache."""
        mark = self._cache.store("uv") / installed.builds / f"built-{installed.name}"
        if installed.lock.get("local") and not mark.exists():
            packages.install_local(
                self._cache, layer, installed, f"{scratch}/project", f"{scratch}/site", say
            )
            mark.touch()
