"""A pyproject.toml, with its extras and its dependency groups."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement
from packaging.utils import canonicalize_name

from matrix.core.errors import InputError, did_you_mean
from matrix.core.text import listed
from matrix.environments.sources.loosening import loosened
from matrix.environments.sources.pylock import as_pylock
from matrix.environments.sources.source import Files, Source, Target, from_folder, read_toml
from matrix.spec.declared import Declared
from matrix.spec.needs import Need, name_in


class Pyproject(Source):
    usual_names = ("pyproject.toml",)
    has_selections = True

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return super().recognises(path) and not is_poetrys(path)

    def read(self) -> Declared:
        document = read_toml(self.path)
        about, settings = document.get("project", {}), document.get("tool", {}).get("uv", {})
        self._extras = _by_name(about.get("optional-dependencies", {}))
        self._groups = _by_name(document.get("dependency-groups", {}))
        self._groups["dev"] = [*self._groups.get("dev", ()), *settings.get("dev-dependencies", ())]
        usual = settings.get("default-groups", ["dev"]) if self.selection.is_whole else []
        is_dynamic = bool({"dependencies", "optional-dependencies"} & {*about.get("dynamic", ())})
        is_dynamic |= not about and (self.path.parent / "setup.py").exists()
        try:
            texts = [*about.get("dependencies", ())]
            for name in self.selection.extras if not is_dynamic else ():
                texts += self._part("extra", self._extras, name)
            for name in dict.fromkeys([*(self._groups if usual == "all" else usual), *self.selection.groups]):
                texts += self._group(name)
            needs = [self._need(text) for text in texts]
            constraints = tuple(map(self._need, settings.get("constraint-dependencies", ())))
        except (InvalidRequirement, RecursionError) as error:
            raise InputError(f"{self.path}: has a requirement that is not valid: {error}") from None
        own_name = canonicalize_name(about.get("name", ""))
        needs = list(self._without_itself(needs, own_name, set()))
        is_inside = self.path.resolve().is_relative_to(self.project.resolve())
        is_a_package = about and is_inside and settings.get("package", "build-system" in document)
        if is_dynamic or (is_a_package and self.selection.is_whole):
            itself = Need(own_name or None, extras=self.selection.extras, path=".", editable=True)
            needs.append(from_folder(itself, self.path.parent, self.project))
        return Declared(
            tuple(needs),
            constraints,
            pythons=about.get("requires-python", ""),
            pyproject=os.path.relpath(self.path.resolve(), self.project.resolve()) if is_inside else None,
        )

    def _need(self, text: str) -> Need:
        return from_folder(Need.parse(text), self.path.parent, self.project)

    def _part(self, kind: str, parts: Mapping[str, list[Any]], name: str) -> list[Any]:
        if canonicalize_name(name) not in parts:
            raise InputError(f"{self.path}: has no {kind} '{name}'{did_you_mean(name, parts)}")
        return parts[canonicalize_name(name)]

    def _group(self, name: str) -> Iterator[str]:
        for item in self._part("group", self._groups, name):
            yield from [item] if isinstance(item, str) else self._group(item["include-group"])

    def _without_itself(self, needs: list[Need], own_name: str, seen: set[str]) -> Iterator[Need]:
        """An extra may name others, as `mine[cpu]`. No index must be asked for that name."""
        for need in needs:
            if need.name != own_name:
                yield need
                continue
            for extra in set(need.extras) - seen:
                inner = [self._need(text) for text in self._extras.get(canonicalize_name(extra), ())]
                yield from self._without_itself(inner, own_name, seen | {extra})

    def without_torch(self) -> str:
        flags = [
            f"--{kind} {name}"
            for kind, parts in (("extra", self._extras), ("group", self._groups))
            for name, texts in parts.items()
            if any(name_in(str(text)) == "torch" for text in texts)
        ]
        return f"{self.name} has torch only with one of {listed(flags)}" if flags else super().without_torch()

    def target_lock(self, target: Target) -> Files:
        return loosened(target) | as_pylock(target)


def is_poetrys(pyproject: Path) -> bool:
    document = read_toml(pyproject)
    tools = document.get("tool", {})
    return "poetry" in tools and not ("uv" in tools and "project" in document)


def _by_name(parts: Mapping[str, list[Any]]) -> dict[str, list[Any]]:
    return {canonicalize_name(name): items for name, items in parts.items()}
