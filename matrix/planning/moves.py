"""What moved from the old side of a job to its target, going by what each really ran on."""

import contextlib
import re
from dataclasses import replace
from typing import Any, NamedTuple

import tomli
from packaging.utils import canonicalize_name

from matrix.core.digests import digest
from matrix.core.url_secrets import hidden
from matrix.environments.releases import minor_of
from matrix.environments.torch_family import follows_torch
from matrix.planning.cells import Cell
from matrix.planning.software import packages_of
from matrix.spec.commits import NOW
from matrix.spec.needs import Need
from matrix.spec.project import Project
from matrix.store.decisions import CODE, PYTHON, TORCH, Move
from matrix.store.results import Build

_VERSION = re.compile(r"\d+(\.\d+)*")
_PYPROJECT = "pyproject.toml"
_INSTALLERS = ("uv", "poetry", "pdm")
_ONLY_DEPENDENCIES = re.compile(
    r"(.*/)?(\.python-version|(uv|poetry|pdm)\.lock|(pyproject|uv|pylock[^/]*)\.toml"
    r"|(requirements|constraints)[^/]*(/[^/]*)?\.(txt|in))"
)


class Ran(NamedTuple):
    """A cell, and the build that it got."""

    cell: Cell
    build: Build

    @property
    def state(self) -> str:
        return self.cell.torch.code or self.cell.torch.project or NOW

    @property
    def chosen(self) -> set[str | None]:
        """The packages that the user asked for, or that were installed for those."""
        wanted = packages_of(self.cell)
        # A list of conda's builds has torch's libraries too. Our pins need a version that pip can spell.
        condas = (canonicalize_name(need.name) for need in wanted.declared.conda.needs if not need.build)
        spelt = (name for name in condas if _VERSION.fullmatch(self.build.packages.get(name, "")))
        return {*self.build.added, *spelt, *(need.name for need in wanted.needs if not need.is_a_folder)}

    def needs_of(self, name: str) -> list[Need]:
        return [need for need in packages_of(self.cell).needs if need.name == name]


def moves_between(old: Ran, target: Ran) -> list[Move]:
    """What merely came with another torch, Python or code is part of that move, as are torch's followers.

    Removed packages come last, so that halving keeps them together.
    """
    found = differences(old, target)
    names = {each.name for each in found}
    chosen = old.chosen | target.chosen
    torches = old.cell.torch, target.cell.torch
    if TORCH not in names or any(each.python_version or each.dependencies for each in torches):
        chosen.add(PYTHON)  # else each torch just has its usual one
    if TORCH in names:
        upgraded = {Need.parse(spec).name for spec in target.cell.torch.upgrades}
        chosen = {name for name in chosen if name in upgraded or not follows_torch(name)}
    if names & {TORCH, PYTHON, CODE}:  # else nothing could have brought the others along
        names &= chosen | {TORCH, CODE}
    return sorted((each for each in found if each.name in names), key=lambda each: each.to is None)


def differences(old: Ran, other: Ran) -> list[Move]:
    """List all in which the other differs from the old side."""
    torches = old.cell.torch, other.cell.torch
    builds = [(replace(t, python_version=None, python_preferred=None).key, t.env) for t in torches]
    versions = [each.version or each.label for each in torches]
    pairs: dict[str, tuple[str | None, str | None]] = {}
    if builds[0] != builds[1]:
        was, now = versions if versions[0] != versions[1] else (each.label for each in torches)
        pairs[TORCH] = was, now
    pairs[PYTHON] = minor_of(old.build.python), minor_of(other.build.python)
    if old.state != other.state and _code(old, other) != _code(other, old):
        pairs[CODE] = old.state, other.state
    for name in sorted({*old.build.packages, *other.build.packages} - {TORCH}):
        pairs[name] = _version(old, name), _version(other, name)
    return [Move(name=name, from_=was, to=now) for name, (was, now) in pairs.items() if was != now]


def tool_settings(project: Project | None) -> dict[str, Any]:
    """Return the `tool` table of its pyproject.toml."""
    for entry in project.entries if project else ():
        with contextlib.suppress(ValueError):
            if entry.name == _PYPROJECT:
                return dict(tomli.loads((entry.content or b"").decode()).get("tool", {}))
    return {}


def _version(side: Ran, name: str) -> str | None:
    """Two commits of a repository may have one version, so a URL is part of it."""
    version = side.build.packages.get(name)
    url = next((need.url for need in side.needs_of(name) if need.url and not need.version), None)
    return f"{version} ({hidden(url)})" if version and url else version


def _code(side: Ran, other: Ran) -> str:
    """Digest the project's files, but for those that only say which packages it has."""
    files = (each.cell.torch.dependencies for each in (side, other))
    lists = {name for each in files if each for name in each.names if not name.endswith((".py", ".cfg"))}
    project = side.cell.project
    entries = [
        entry
        for entry in (project.entries if project else ())
        if entry.content is not None or entry.target  # git keeps no empty folder
        if not (entry.name in lists or _ONLY_DEPENDENCIES.fullmatch(entry.name))
    ]
    return digest(entries, [item for item in tool_settings(project).items() if item[0] not in _INSTALLERS])
