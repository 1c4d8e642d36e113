"""A pylock.toml, the standard lock file."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.utils import canonicalize_name

from matrix.core.errors import InputError
from matrix.environments import search
from matrix.environments.sources.source import Files, Source, Target, from_folder, read_toml
from matrix.spec.declared import Declared
from matrix.spec.needs import Need

_SELECTORS = ("extras", "dependency_groups")


class Pylock(Source):
    usual_names = ("pylock.toml",)
    is_a_lock = has_selections = True

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return path.name.startswith("pylock.") and path.suffix == ".toml"

    def read(self) -> Declared:
        lock = read_toml(self.path)
        if str(lock.get("lock-version", "")).partition(".")[0] != "1":
            raise InputError(f"{self.path}: not a lock file of version 1")
        try:
            needs = tuple(self._needs(lock))
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{self.path}: has a package that is not valid: {error}") from None
        return Declared(needs, is_complete=True, pythons=lock.get("requires-python", ""))

    def _needs(self, lock: Mapping[str, Any]) -> Iterator[Need]:
        groups = (*lock.get("default-groups", ()), *self.selection.groups)
        chosen = dict(zip(_SELECTORS, map(frozenset, (self.selection.extras, groups)), strict=True))
        for package in lock.get("packages", ()):
            marker = _for_uv(Marker(package["marker"]), chosen) if "marker" in package else ""
            yield from_folder(replace(_need(package), marker=marker), self.path.parent, self.project)

    def target_lock(self, target: Target) -> Files:
        return {self.path.name: as_pylock(target)["pylock.toml"]}


def as_pylock(target: Target) -> Files:
    file = os.path.join(target.site.project or "", "pylock.target.toml")  # its paths start where it lies
    if target.site.project is None:
        return {"pylock.toml": target.compiled("--format=pylock.toml")}
    target.compiled("--output-file", file)
    return {"pylock.toml": Path(file).read_text(encoding="utf-8")}


def _for_uv(marker: Marker, chosen: Mapping[str, frozenset[str]]) -> str:
    """Settle what a marker says of extras and groups, which uv's resolver knows nothing of."""
    text = str(marker)
    for selector, names in chosen.items():
        for operator, holds in (("not in", False), ("in", True)):
            while (end := text.find(ending := f'" {operator} {selector}')) >= 0:
                start = text.rindex('"', 0, end)
                is_true = (canonicalize_name(text[start + 1 : end]) in map(canonicalize_name, names)) == holds
                text = f"{text[:start]}os_name {'==' if is_true else '!='} 'posix'{text[end + len(ending) :]}"
    return text


def _need(package: Mapping[str, Any]) -> Need:
    name = canonicalize_name(package["name"])
    if folder := package.get("directory"):
        path = os.path.join(folder["path"], folder.get("subdirectory", ""))
        return Need(name, path=path, editable=folder.get("editable", False))
    if place := package.get("vcs") or package.get("archive"):
        url = place.get("url") or place["path"]
        if "commit-id" in place:
            url = f"{place['type']}+{url.removeprefix('git+')}@{place['commit-id']}"
        url += f"#subdirectory={place['subdirectory']}" if place.get("subdirectory") else ""
        return replace(Need.parse(f"{name} @ {url}"), hashes=_hashes([place]))
    files = [*package.get("wheels", ()), *filter(None, [package.get("sdist")])]
    index = None if search.is_pypi(package.get("index")) else package.get("index")
    return Need(name, f"=={package['version']}", hashes=_hashes(files), index=index)


def _hashes(files: list[Any]) -> tuple[str, ...]:
    return tuple(f"sha256:{file['hashes']['sha256']}" for file in files if "sha256" in file.get("hashes", ()))
