"""Which packages of a poetry.lock `poetry install` would install."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from packaging.markers import default_environment
from packaging.utils import canonicalize_name
from poetry.core.constraints.version import Version
from poetry.core.factory import Factory
from poetry.core.packages.dependency import Dependency
from poetry.core.version.markers import BaseMarker, parse_marker, union

from matrix.environments import releases
from matrix.environments.sources import poetry_syntax
from matrix.spec.needs import Need

Entry = Mapping[str, Any]  # one [[package]]


def entries_in(lock: Mapping[str, Any]) -> list[Entry]:
    """Each has its `files`, which version 1.1 keeps in a table of their own."""
    files = {canonicalize_name(name): each for name, each in lock["metadata"].get("files", {}).items()}
    named = ({**entry, "name": canonicalize_name(entry["name"])} for entry in lock.get("package", ()))
    return [{"files": files.get(entry["name"], []), **entry} for entry in named]


def selected(
    entries: Sequence[Entry], asked: Sequence[Need], groups: Collection[str], extras: Collection[str]
) -> Iterator[tuple[Entry, BaseMarker]]:
    """From version 2.1 on the lock says when each is installed. In an older one that must be worked out."""
    if all("groups" in entry for entry in entries):
        for entry in entries:
            markers = entry.get("markers", "*")
            chosen = [group for group in entry["groups"] if canonicalize_name(group) in groups]
            texts = (markers if isinstance(markers, str) else markers.get(group, "*") for group in chosen)
            parts = [parse_marker(text).apply({"extra": set(extras)}) for text in texts]
            if parts and not (marker := union(*parts)).is_empty():
                yield entry, marker
        return
    graph = _Graph(entries, asked)
    reached = {python: graph.reached_on(python) for python in releases.PYTHONS}
    for at, entry in enumerate(entries):
        pythons = [f'python_version == "{python}"' for python in reached if at in reached[python]]
        if pythons:
            yield entry, parse_marker("*" if len(pythons) == len(reached) else " or ".join(pythons))


def as_need(entry: Entry, marker: BaseMarker, folder: Path) -> Need:
    source = entry.get("source", {})
    place = {"subdirectory": source.get("subdirectory"), "develop": entry.get("develop", False)}
    match source.get("type"):
        case "git":
            place |= {"git": source["url"], "rev": source.get("resolved_reference") or source["reference"]}
        case "url":
            place |= {"url": source["url"]}
        case "directory" | "file":
            place |= {"path": source["url"]}
        case _:
            place |= {"version": f"=={entry['version']}"}
    need = poetry_syntax.as_need(Factory.create_dependency(entry["name"], place, root_dir=folder), marker)
    hashes = (file["hash"] for file in entry["files"] if need.specifier or file["file"] == need.file)
    return replace(need, hashes=tuple(each for each in hashes if each.startswith("sha256:")))


class _Graph:
    """What requires what. An entry goes by its position in the lock."""

    def __init__(self, entries: Sequence[Entry], asked: Iterable[Need]) -> None:
        self._entries = entries
        self._versions = [Version.parse(entry["version"]) for entry in entries]
        self._requires = [list(_requirements_of(entry)) for entry in entries]
        self._newest_first: dict[str, list[int]] = defaultdict(list)
        for at in sorted(range(len(entries)), key=self._versions.__getitem__, reverse=True):
            self._newest_first[entries[at]["name"]].append(at)
        self._roots = [
            _dependency(str(n.name), {"version": n.specifier or "*", "markers": n.marker, "extras": n.extras})
            for n in asked
        ]

    def reached_on(self, python: str) -> set[int]:
        """Walk from the project. If a version turns out not to suit, rule it out and begin again."""
        machine = {**default_environment(), "python_version": python, "python_full_version": f"{python}.99"}
        ruled_out = {
            at
            for at, entry in enumerate(self._entries)
            if not poetry_syntax.admits(entry.get("python-versions", "*"), f"{python}.99")
        }
        while True:
            reached, unsuited = self._walk(machine, ruled_out)
            if unsuited <= ruled_out:
                return reached
            ruled_out |= unsuited

    def _walk(self, machine: Mapping[str, Any], ruled_out: set[int]) -> tuple[set[int], set[int]]:
        seen, unsuited = set[tuple[int, frozenset[str]]](), set[int]()
        waiting = [each for each in self._roots if each.marker.validate(machine)]
        for wanted in waiting:
            if not (choices := self._newest_first[wanted.name]):  # Poetry once left out setuptools and pip
                continue
            at = next((each for each in choices if each not in ruled_out), choices[0])
            if not wanted.constraint.allows(self._versions[at]):
                unsuited.add(at)
                if at not in ruled_out:
                    break
            if (at, wanted.extras) not in seen:
                seen.add((at, wanted.extras))
                waiting += self._required_by(at, wanted.extras, machine)
        return {at for at, _ in seen}, unsuited

    def _required_by(self, at: int, extras: Collection[str], machine: Mapping[str, Any]) -> list[Dependency]:
        offered = self._entries[at].get("extras", {})
        texts = (text for extra in offered if canonicalize_name(extra) in extras for text in offered[extra])
        optional = {canonicalize_name(text.split()[0].partition("[")[0]) for text in texts}
        return [
            each
            for each in self._requires[at]
            if (not each.is_optional() or each.name in optional)
            and each.marker.validate({**machine, "extra": set(extras)})
        ]


def _requirements_of(entry: Entry) -> Iterator[Dependency]:
    for name, given in entry.get("dependencies", {}).items():
        for each in given if isinstance(given, list) else [given]:
            yield _dependency(name, {"version": each} if isinstance(each, str) else each)


def _dependency(name: str, given: Mapping[str, Any]) -> Dependency:
    """Without its origin, which the package's own entry has."""
    kept = {key: given[key] for key in ("version", "markers", "python", "extras", "optional") if key in given}
    return Factory.create_dependency(name, kept)
