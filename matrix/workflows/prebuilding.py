"""Build on this machine, ahead of need, what a node builds for a cell."""

import contextlib
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from matrix.core.errors import InfraError
from matrix.core.redaction import Redactor
from matrix.core.text import listed
from matrix.core.url_secrets import hidden
from matrix.environments import builder, packages
from matrix.environments.cache import Cache, Say
from matrix.environments.packages import Layer
from matrix.environments.request import Environment, Installed, Lock
from matrix.planning.software import Software
from matrix.spec.project import Project, write_entries


class Prebuilder:
    def __init__(self, cache: Cache, cuda: Mapping[str, str | None], say: Say) -> None:
        """`cuda`: the CUDA build for each request's key."""
        self._cache, self._cuda, self._say = cache, cuda, say
        self._built: dict[Software, list[str] | None] = {}
        self._installed: dict[Software, tuple[Environment, Installed | None]] = {}

    def build(self, software: Software) -> list[str] | None:
        """Return lines that say what it is, or None if it cannot be built, which has then been said."""
        say = self._news_of(software)
        if software not in self._built:
            try:
                self._built[software] = self._build(software, say)
            except InfraError as error:
                say(f"cannot build it: {error}")
                self._built[software] = None
        return self._built[software]

    def install(self, software: Software) -> tuple[Environment, Installed | None]:
        """Build its torch and the packages beside it, but none of the project's own."""
        request, wanted, project, old_side = software
        if software not in self._installed:
            old = None
            with contextlib.suppress(InfraError):  # its own build says so
                old = self.install(old_side)[1] if old_side and old_side.packages else None
            say, installed = self._news_of(software), None
            base = builder.build(self._cache, request, self._cuda.get(request.key), None, say)
            if layer := Layer.of(base, request, wanted):
                with _copy_of(project) as scratch:
                    earlier = old.lock if old else Lock()
                    installed = packages.install(self._cache, layer, f"{scratch}/project", None, earlier, say)
            self._installed[software] = base, installed
        return self._installed[software]

    def _news_of(self, software: Software) -> Say:
        request = software.torch
        return lambda text: self._say(
            Redactor({"index": request.index or ""}).name(f"torch {request.label}: {text}")
        )

    def _build(self, software: Software, say: Say) -> list[str]:
        request, wanted, project, _ = software
        base, installed = self.install(software)
        lines = [f"torch {request.label} ({base.source}): {base.python}"]
        if not (installed and (layer := Layer.of(base, request, wanted))):
            return lines
        with _copy_of(project) as scratch:
            notes = list(installed.lock.get("notes", ()))
            if wanted.is_a_target and wanted.files:
                notes += filter(
                    None, [packages.target_lock(self._cache, layer, installed, f"{scratch}/project").problem]
                )
            self._fetch_what_local_builds_need(layer, installed, scratch, say)
        if installed.python != base.python:
            lines.append(f"torch {request.label}, with the conda packages that it needs: {installed.python}")
        if wanted.files:
            files = listed(wanted.files.names)
            lines.append(f"torch {request.label}, with the packages of {files}: {installed.folder}")
        return [*lines, *(f"Warning: {hidden(note)}." for note in notes)]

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


@contextlib.contextmanager
def _copy_of(project: Project | None) -> Iterator[str]:
    """Yield a folder that holds it as `project`."""
    with tempfile.TemporaryDirectory(prefix="matrix-project-") as scratch:
        write_entries(Path(scratch, "project"), project.entries if project else ())
        yield scratch
