"""Which of a project's sources says what its environment is."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from matrix.core.errors import InputError
from matrix.environments import releases, torch_family
from matrix.environments.sources import SOURCES
from matrix.environments.sources.installed import InstalledEnvironment
from matrix.environments.sources.source import Selection, Source

_PYTHON = re.compile(r"^(?:c?python[-@]?)?(3\.\d+(?:\.\d+)?)", re.M)
_PYTHON_OF_A_VENV = re.compile(r"^version(?:_info)? *= *(3\.\d+)", re.M)


def source_of(project: Path, selection: Selection, may_be_installed: bool) -> Source | None:
    """Take what says most: a lock, the project's own environment, files that pin torch, the active one.

    An environment counts only if it has what the files ask for.
    """
    files = [
        (kind, project / name)
        for kind in SOURCES
        for name in kind.usual_names
        if (project / name).is_file() and kind.recognises(project / name)
    ]
    files = [
        (kind, path) for at, (kind, path) in enumerate(files) if all(path != seen for _, seen in files[:at])
    ]
    locks = [kind(path, project, selection) for kind, path in files if kind.is_a_lock][:1]
    if locks and _torch_pinned_by(locks[0]):
        return locks[0]
    others = (kind(path, project, selection) for kind, path in files if not kind.is_a_lock)
    declaring = locks[0] if locks else _likeliest(others)
    pinned = declaring and _torch_pinned_by(declaring)
    places = [project / name for name in InstalledEnvironment.usual_names] + ([] if pinned else _active())
    for installed in _with_a_torch(places if may_be_installed else [], project):
        if not declaring or installed.satisfies(declaring.declared):
            return installed
    return declaring


def python_asked_by(project: Path, may_be_installed: bool) -> str | None:
    """The Python of its .python-version, or else of its .venv."""
    installed = {".venv/pyvenv.cfg": _PYTHON_OF_A_VENV} if may_be_installed else {}
    for name, pattern in ({".python-version": _PYTHON} | installed).items():
        with contextlib.suppress(OSError):
            if found := pattern.search((project / name).read_text(encoding="utf-8-sig", errors="replace")):
                return found[1]
    return None


def _likeliest(sources: Iterator[Source]) -> Source | None:
    """The first that may lead to torch, or else the first that asks for anything."""
    first = None
    for source in (
        each for each in sources if each.declared.needs or each.declared.pythons or each.declared.conda
    ):
        if any(torch_family.follows_torch(need.name) or need.path for need in source.declared.needs):
            return source
        if any("torch" in need.name for need in source.declared.conda.needs):
            return source
        first = first or source
    return first


def _torch_pinned_by(source: Source) -> str | None:
    asked = (source.declared.torch_on(python) for python in releases.PYTHONS)
    return next((need.version for need in asked if need and need.version), None)


def _active() -> list[Path]:
    found = [os.environ.get("VIRTUAL_ENV"), os.environ.get("CONDA_PREFIX"), shutil.which("python")]
    return [Path(each) for each in found if each]


def _with_a_torch(places: list[Path], project: Path) -> Iterator[InstalledEnvironment]:
    for place in filter(os.path.exists, places):
        with contextlib.suppress(InputError):
            yield InstalledEnvironment(place, project, Selection())
