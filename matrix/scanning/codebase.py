"""The files of a project and of its dependencies, and which of them an import leads to."""

import csv
import json
import os
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from importlib import metadata
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from packaging.utils import canonicalize_name

from matrix.core.digests import digest

_TORCHS_OWN = ("torch", "functorch", "torchgen")
# No job imports these parts of a dependency.
_BESIDE_THE_CODE = ("test", "tests", "examples", "benchmarks", "docs")


@dataclass(frozen=True, eq=False)
class File:
    package: str | None  # the distribution's name. None: it is the project's own
    name: str  # its path in the project, or among the installed packages
    location: str | bytes  # its full path, or its content

    def read(self) -> bytes:
        return self.location if isinstance(self.location, bytes) else Path(self.location).read_bytes()

    @property
    def stamp(self) -> object:
        """Changes when it does. Installers link or copy a file with its time, so environments share this."""
        if isinstance(self.location, bytes):
            return sha256(self.location).hexdigest()
        status = os.stat(self.location)
        return status.st_size, status.st_mtime_ns


class Module(NamedTuple):
    """A file, or a folder of them, or both."""

    is_own: bool
    stem: str  # its path, without `.py` or `/__init__.py`

    def child(self, name: str) -> "Module":
        return Module(self.is_own, f"{self.stem}/{name}" if self.stem else name)


class Codebase:
    def __init__(self, own: Mapping[str, bytes], sites: Sequence[str], project: str | None = None) -> None:
        files = [File(None, name, content) for name, content in own.items()]
        files += _installed(sites, project)
        self.packages: dict[str | None, list[File]] = {}
        self._files: dict[Module, File] = {}
        self._folders: set[Module] = set()
        for file in files:
            if self._files.setdefault(module_of(file), file) is file:
                self.packages.setdefault(file.package, []).append(file)
                self._folders.update(Module(file.package is None, each) for each in _folders_of(file.name))

    @cached_property
    def stamps(self) -> dict[str | None, str]:
        return {name: digest([(f.name, f.stamp) for f in files]) for name, files in self.packages.items()}

    def file_of(self, module: Module) -> File | None:
        return self._files.get(module)

    def has(self, module: Module) -> bool:
        return module in self._files or module in self._folders

    def find(self, name: str, importer: File) -> Module | None:
        """`name`: as an import has it, with its leading dots."""
        if importer.package and not name.startswith("."):
            return module if self.has(module := Module(False, name.replace(".", "/"))) else None
        rest = name.lstrip(".")
        level, path, is_own = len(name) - len(rest), rest.replace(".", "/"), importer.package is None
        above = [*_folders_of(importer.name), ""]
        if level:
            roots = [Module(is_own, folder) for folder in above[level - 1 : level]]
        else:
            # Where a project's imports start is not written down, so the nearest place wins. Inside a
            # package that is seldom the file's own folder.
            near = [Module(True, folder) for folder in above]
            roots = [*(each for each in near if each not in self._files), Module(False, "")]
            roots += [*near, *self._source_folders]
        found = [root.child(path) if path else root for root in roots]
        return next((each for each in found if each in self._files), None) or next(
            filter(self.has, found), None
        )

    @cached_property
    def _source_folders(self) -> list[Module]:
        """Those of the project that hold a package, such as src."""
        packages = (file.name for file in self.packages.get(None, ()) if file.name.endswith("/__init__.py"))
        parents = dict.fromkeys(Module(True, posixpath.dirname(posixpath.dirname(name))) for name in packages)
        return [each for each in parents if each not in self._files]


def module_of(file: File) -> Module:
    stem = file.name.removesuffix(".py")
    return Module(file.package is None, posixpath.dirname(stem) if stem.endswith("__init__") else stem)


def _folders_of(name: str) -> Iterator[str]:
    while name := posixpath.dirname(name):
        yield name


def _installed(sites: Sequence[str], project: str | None) -> Iterator[File]:
    taken = set(_TORCHS_OWN)
    for site in sites:
        owners: dict[str, str] = {}
        for each in metadata.distributions(path=[site]):
            name = canonicalize_name(each.metadata["Name"] or "")
            if name != "torch":
                rows = csv.reader((each.read_text("RECORD") or "").splitlines())
                owners.update((row[0], name) for row in rows if row and row[0].endswith(".py"))
                yield from _editable(name, each, project)
        tops = sorted(set(os.listdir(site)) - taken)
        for path in _python_files(site, tops):
            yield File(owners.get(path) or path.partition("/")[0].removesuffix(".py"), path, f"{site}/{path}")
        # A folder without that file is a namespace, which later folders add to.
        taken.update(top for top in tops if os.path.exists(f"{site}/{top}/__init__.py"))


def _editable(name: str, distribution: metadata.Distribution, project: str | None) -> Iterator[File]:
    """Yield the files of a package that is used from its own checkout, unless that is in the project."""
    origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    folder = Path(unquote(urlsplit(origin.get("url", "")).path)).resolve()
    if origin.get("dir_info", {}).get("editable") and not (project and folder.is_relative_to(project)):
        for root in (each for each in (folder / "src", folder) if each.is_dir()):
            tops = [
                top for top in sorted(os.listdir(root)) if top not in ("src", "build", "setup.py", "venv")
            ]
            yield from (File(name, path, f"{root}/{path}") for path in _python_files(str(root), tops))


def _python_files(root: str, tops: list[str]) -> Iterator[str]:
    def can_be_imported(name: str) -> bool:
        return name.isidentifier() and name not in (*_BESIDE_THE_CODE, "__pycache__")

    yield from (top for top in tops if top.endswith(".py") and os.path.isfile(f"{root}/{top}"))
    for top in filter(can_be_imported, tops):
        for folder, folders, names in os.walk(f"{root}/{top}", followlinks=True):
            folders[:] = sorted(filter(can_be_imported, folders))
            paths = (f"{folder}/{name}" for name in sorted(names) if name.endswith(".py"))
            yield from (path[len(root) + 1 :] for path in paths if os.path.isfile(path))
