"""Which torch is wanted, and the environment that answers."""

import os
from dataclasses import dataclass, field
from typing import Literal, TypedDict

from matrix.core.digests import digest
from matrix.core.url_secrets import hidden
from matrix.spec.conditions import Release, is_prerelease, release_of
from matrix.spec.requirements import Requirements


class CondaRecord(TypedDict):
    name: str
    version: str
    build: str
    build_number: int
    subdir: str
    file: str
    size: int
    sha256: str | None
    depends: list[str]
    noarch: Literal["python", "generic"] | None
    site_packages: str | None


class Lock(TypedDict, total=False):
    """Exactly what to install. Every node builds from the same one, and it is stored as it is, in JSON."""

    source: str
    package: str  # the file or the requirement that torch comes from
    origin: str | None  # a digest of the index or of the wheel
    cuda: str | None  # the name of a build from PyTorch's own index
    conda: list[CondaRecord]
    wheels: list[str]  # exact requirements, without secrets; `# from URL` ties one to an index
    local: list[str]  # those that name a path in the project, such as `-e .`
    notes: list[str]  # where the user's requirements were overridden


@dataclass(frozen=True)
class Extra:
    """A package beside torch."""

    spec: str
    no_deps: bool = False
    build_isolation: bool = True


@dataclass(frozen=True)
class PackageSet:
    """All that a step needs beside torch."""

    extras: tuple[Extra, ...] = ()
    files: Requirements | None = None
    for_a_job: bool = False
    project_metadata: str | None = None  # changes when what `-e .` requires may have

    def __bool__(self) -> bool:
        return bool(self.extras or self.files)

    @property
    def names(self) -> list[str]:
        files = self.files.named if self.files else ()
        specs = (hidden(extra.spec) for extra in self.extras)
        return [*(f"-r {os.path.basename(path)}" for path in files), *specs]

    @property
    def lines(self) -> list[str]:
        return [*(extra.spec for extra in self.extras), *(self.files.lines() if self.files else ())]

    @property
    def identity(self) -> tuple[object, ...]:
        texts = [text for _, text in self.files.texts] if self.files else []
        return self.extras, texts, self.project_metadata, self.for_a_job


@dataclass(frozen=True)
class TorchRequest:
    label: str
    version: str | None  # None: an index's newest, which could not be looked up
    source: str  # auto, conda, pypi, index, wheel or python
    location: str | None = None  # of the index, the wheel or the interpreter
    contents: str | None = None  # changes when the index, the wheel or the interpreter's torch does
    python_version: str | None = None
    packages: tuple[Extra, ...] = ()
    env: tuple[tuple[str, str], ...] = ()
    index: str | None = field(default=None, repr=False)  # may hold a password
    cuda: str | None = None  # the CUDA build that the user named, such as cu126
    python_preferred: str | None = None  # unlike `python_version`, it yields if there is no such build

    @property
    def release(self) -> Release | None:
        return release_of(self.version) if self.version else None

    @property
    def is_prerelease(self) -> bool:
        return self.version is None or is_prerelease(self.version)

    @property
    def specs(self) -> list[str]:
        return [package.spec for package in self.packages]

    @property
    def key(self) -> str:
        """The same for requests that one build serves, whatever their labels."""
        where = self.contents if self.source == "wheel" else (self.location, self.contents)
        pythons = self.python_version, self.python_preferred
        return digest(self.version, self.source, where, pythons, self.packages, self.cuda)


@dataclass(frozen=True)
class Environment:
    python: str
    source: str
    lock: Lock
    package: str | None = None  # the file that torch came from
    folder: str | None = None  # None: the user's own, which is never written to


@dataclass(frozen=True)
class Site:
    """Where uv works, and for which torch it builds."""

    project: str | None = None  # a copy
    builds: str = "shared"  # uv would reuse a wheel that it built for any torch, so each has a cache
    torch: str | None = None  # the release for a build that installs a torch of its own
    replaces_pypi: bool = False  # the requirements name another index in its place


@dataclass(frozen=True)
class Installed:
    """What a step wanted, on one node."""

    python: str  # the environment's, unless conda had to add to it
    folder: str  # for PYTHONPATH, so that the packages reach neither torch nor another scenario
    lock: Lock
    versions: dict[str, str]
    site: Site
