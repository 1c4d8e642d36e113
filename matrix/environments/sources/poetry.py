"""A Poetry project, with its poetry.lock or without one."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from packaging.utils import canonicalize_name

from matrix.core.errors import InfraError, InputError, did_you_mean
from matrix.core.text import listed
from matrix.environments import search, torch_family
from matrix.environments.pytorchs_index import is_pytorchs
from matrix.environments.sources.pyproject import is_poetrys
from matrix.environments.sources.source import Files, Source, Target, check_lock, from_folder, read_toml
from matrix.spec.declared import Declared, Indexes
from matrix.spec.needs import Need

if TYPE_CHECKING:
    from poetry.core.packages.project_package import ProjectPackage


class PoetryProject(Source):
    usual_names = ("pyproject.toml",)
    has_selections = True

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return super().recognises(path) and is_poetrys(path)

    def read(self) -> Declared:
        from matrix.environments.sources import poetry_syntax

        document = read_toml(self.path)
        with _as_bad_input(self.path):
            settings = document.get("tool", {}).get("poetry", {})
            name = document.get("project", {}).get("name") or settings.get("name", "non-package-mode")
            package = poetry_syntax.package_at(self.path, name)
            self.addresses = {each["name"].lower(): _address(each) for each in settings.get("source", ())}
            self._indexes = _in_search_order(settings.get("source", []))
            self._select(package)
            needs = list(self._needs(package))
            pythons = [poetry_syntax.pythons(package.requires_python)]
            pythons += [poetry_syntax.pythons(package.python_versions)]
        is_inside = self.path.resolve().is_relative_to(self.project.resolve())
        backend = document.get("build-system", {}).get("build-backend", "poetry")
        # Many a project has no package of its own, and is installed with --no-root.
        has_code = "packages" in settings or not backend.startswith("poetry")
        has_code = has_code or poetry_syntax.has_a_module(self.path.parent, name)
        if self.selection.is_whole and is_inside and settings.get("package-mode", True) and has_code:
            needs.append(
                from_folder(Need(package.name, path=".", editable=True), self.path.parent, self.project)
            )
        return Declared(
            tuple(needs),
            indexes=self._indexes,
            pythons=",".join(dict.fromkeys(filter(None, pythons))),
            pyproject=os.path.relpath(self.path.resolve(), self.project.resolve()) if is_inside else None,
        )

    def _select(self, package: "ProjectPackage") -> None:
        groups = {"main", *package.dependency_group_names(include_optional=True)}
        usual = package.dependency_group_names() if self.selection.is_whole else ()
        self.groups = {"main", *usual, *map(canonicalize_name, self.selection.groups)}
        self.extras = set(map(canonicalize_name, self.selection.extras))
        for kind, chosen, known in (("group", self.groups, groups), ("extra", self.extras, package.extras)):
            for name in sorted({*chosen} - {*known}):
                raise InputError(f"{self.path}: has no {kind} '{name}'{did_you_mean(name, known)}")
        for _ in package.extras:  # an extra may name others, as `mine[cpu]`
            parts = (each for extra in self.extras for each in package.extras.get(extra, ()))
            self.extras |= {extra for each in parts if each.name == package.name for extra in each.extras}
        self._flags_for_torch = [
            f"--extra {extra}" if extra else f"--group {min(each.groups)}"
            for each in package.all_requires
            if each.name == "torch"
            for extra in [*map(str, each.in_extras)] or [""]
        ]

    def _needs(self, package: "ProjectPackage") -> Iterator[Need]:
        from matrix.environments.sources import poetry_syntax

        for group in sorted(filter(package.has_dependency_group, self.groups)):
            for each in package.dependency_group(group).dependencies_for_locking:
                marker = each.marker.apply({"extra": self.extras})
                is_left_out = each.is_optional() and self.extras.isdisjoint(each.in_extras)
                if is_left_out or marker.is_empty() or each.name == package.name:
                    continue
                need = from_folder(poetry_syntax.as_need(each, marker), self.path.parent, self.project)
                source = each.source_name and each.source_name.lower()
                if source and source not in (*self.addresses, "pypi"):
                    raise InputError(f"{self.path}: has no source '{each.source_name}', for {each.name}")
                yield self.tied(need, self.addresses.get(source, search.PYPI)) if source else need

    def tied(self, need: Need, index: str) -> Need:
        """PyPI needs naming only where another index would be asked before it."""
        has_others = any(
            not is_pytorchs(each) for each in (*self._indexes.extra, self._indexes.default) if each
        )
        if search.is_pypi(index):
            return (
                replace(need, index=search.PYPI)
                if has_others and not torch_family.follows_torch(need.name)
                else need
            )
        return replace(need, index=index)

    def without_torch(self) -> str:
        flags = listed(dict.fromkeys(self._flags_for_torch))
        return f"{self.name} has torch only with one of {flags}" if flags else super().without_torch()

    def target_lock(self, target: Target) -> Files:
        return _locked(self, target, [])


class PoetryLock(Source):
    usual_names = ("poetry.lock",)
    is_a_lock = has_selections = True

    def read(self) -> Declared:
        from matrix.environments.sources import poetry_packages

        lock, whole = read_toml(self.path), replace(self.selection, is_whole=True)
        if str(lock.get("metadata", {}).get("lock-version")).partition(".")[0] not in ("1", "2"):
            raise InputError(f"{self.path}: not a lock file of version 1 or 2; run `poetry lock`")
        self._pyproject = own = PoetryProject(self.path.with_name("pyproject.toml"), self.project, whole)
        asked, folder = own.declared, self.path.parent.absolute()
        with _as_bad_input(self.path):
            self._entries = poetry_packages.entries_in(lock)
            needs = [
                self._tied(
                    from_folder(poetry_packages.as_need(entry, marker, folder), folder, self.project), entry
                )
                for entry, marker in poetry_packages.selected(
                    self._entries, asked.needs, own.groups, own.extras
                )
            ]
        names = {entry["name"] for entry in self._entries}
        needs += [need for need in asked.needs if need.is_a_folder and need.name not in names]  # the project
        check_lock(self.path, needs, (n for n in asked.needs if n.name not in _ONCE_LEFT_OUT), "poetry lock")
        # The ranges hold on the target too, as far as torch lets them.
        ranges = tuple(replace(need, extras=(), index=None) for need in asked.needs if need.specifier)
        return replace(asked, needs=tuple(needs), constraints=ranges, is_complete=True)

    def _tied(self, need: Need, entry: Mapping[str, Any]) -> Need:
        source = entry.get("source", {})
        if not need.specifier:
            return need
        index = _address({"name": source.get("reference", ""), **source}) if source else search.PYPI
        return self._pyproject.tied(need, index)

    def without_torch(self) -> str:
        return self._pyproject.without_torch()

    def target_lock(self, target: Target) -> Files:
        return _locked(self._pyproject, target, self._entries)


_ONCE_LEFT_OUT = ("setuptools", "pip", "wheel")


def _locked(project: PoetryProject, target: Target, entries: list[Mapping[str, Any]]) -> Files:
    from matrix.environments.sources import poetry_locking

    if not (target.site.project and target.declared.pyproject):
        raise InfraError("its pyproject.toml is not in the job's project")
    root = Path(target.site.project)
    lock = root / Path(target.declared.pyproject).with_name("poetry.lock")
    return poetry_locking.locked(
        target, lock, entries, lambda: PoetryLock(lock, root, project.selection).declared.needs
    )


def _address(source: Mapping[str, Any]) -> str:
    """With the names of Poetry's variables for a login, if they are set. uv fills them in."""
    url = str(source.get("url", search.PYPI)).rstrip("/")
    prefix = f"POETRY_HTTP_BASIC_{re.sub(r'[-.]', '_', source['name']).upper()}"
    names = (f"{prefix}_USERNAME", f"{prefix}_PASSWORD")
    user, password = (f"${{{name}}}" if name in os.environ else "" for name in names)
    return url.replace("://", f"://{user}:{password}@", 1) if (user or password) and "@" not in url else url


def _in_search_order(sources: list[Mapping[str, Any]]) -> Indexes:
    """Unlike Poetry, put PyPI after a supplemental source too, so that no stranger can supply its names."""
    kinds = [
        (each.get("priority", "secondary" if each.get("secondary") else "primary"), _address(each))
        for each in sources
    ]
    primary = [url for kind, url in kinds if kind in ("default", "primary")]
    later = [url for kind, url in kinds if kind in ("secondary", "supplemental")]
    own = [url for url in (*primary, *later) if not search.is_pypi(url)]
    # A primary source turns PyPI off, unless that is listed too. PyTorch's index cannot take its place.
    others = [url for url in own if not is_pytorchs(url)]
    if {*primary} & {*others} and len(own) == len(primary + later):
        return Indexes(others[-1], tuple(url for url in own if url != others[-1]))
    return Indexes(None, tuple(own))


@contextlib.contextmanager
def _as_bad_input(path: Path) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise InputError(f"{path}: lacks the key {error}") from None
    except (AttributeError, OSError, TypeError, ValueError) as error:
        raise InputError(f"{path}: Poetry cannot read this: {str(error).partition(chr(10))[0]}") from None
