"""Which torch is wanted, and the environment that answers."""

import os
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, TypedDict

from matrix.core.digests import digest
from matrix.core.url_secrets import hidden
from matrix.spec.conditions import Release, is_prerelease, release_of
from matrix.spec.declared import Declared, Indexes
from matrix.spec.needs import Need

if TYPE_CHECKING:
    from matrix.environments.sources import Dependencies


class _CondaRecord(TypedDict):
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


class CondaRecord(_CondaRecord, total=False):
    channel: str  # its key, unless it is conda-forge
    md5: str  # where the channel gives no SHA-256


class Lock(TypedDict, total=False):
    """Exactly what to install. Every node builds from the same one, and it is stored as it is, in JSON."""

    source: str
    package: str  # the file or the requirement that torch comes from
    origin: str | None  # a digest of the index or of the wheel
    cuda: str | None  # the name of a build from PyTorch's own index
    conda: list[CondaRecord]
    wheels: list[str]  # exact requirements, without secrets; `# from URL` ties one to an index
    local: list[str]  # those that name a path in the project, such as `-e .`
    resolved: list[str]  # every pin, also those that torch's build brings or has no use for
    is_blind: bool  # no index has this torch, so it was resolved without torch's metadata
    inherits: str  # the interpreter whose other packages are linked in
    notes: list[str]  # where the user's requirements were overridden


@dataclass(frozen=True)
class Extra:
    """A package beside torch."""

    spec: str
    no_deps: bool = False
    build_isolation: bool = True
    is_an_upgrade: bool = False  # it is to move, where any other package is to stay

    @property
    def need(self) -> Need:
        return Need.parse(self.spec)


@dataclass(frozen=True)
class PackageSet:
    """All that a step needs beside torch. The extras win over what the files say of the same packages."""

    extras: tuple[Extra, ...] = ()
    files: "Dependencies | None" = None
    for_a_job: bool = False
    for_the_catalogue: bool = False
    project_metadata: str | None = None  # changes when what `-e .` requires may have
    has_its_own_torch: bool = False  # the torch under test is the one that the files lead to
    is_a_target: bool = False  # so it is no news that its pins move
    left_by_conda: tuple[Need, ...] = ()  # followers that a conda project has, and that must be wheels

    def __bool__(self) -> bool:
        return bool(self.extras or self.files)

    @property
    def names(self) -> list[str]:
        return [*(self.files.names if self.files else ()), *(hidden(extra.spec) for extra in self.extras)]

    @property
    def declared(self) -> Declared:
        declared = self.files.declared if self.files else Declared()
        return (
            replace(declared, needs=declared.needs + self.left_by_conda) if self.left_by_conda else declared
        )

    @property
    def needs(self) -> list[Need]:
        return [*(extra.need for extra in self.extras), *self.declared.needs]

    @property
    def identity(self) -> tuple[object, ...]:
        roles = self.for_a_job, self.has_its_own_torch, self.is_a_target
        return self.extras, self.files and self.files.digest, self.project_metadata, roles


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
    cuda_preferred: str | None = None  # the project's, which is taken if a GPU is used and it fits
    # The rest is about what the user's own scenarios get beside the build.
    project: str | None = None  # the state of the project that decides this side: `project`, or `git:REF`
    dependencies: "Dependencies | None" = None
    upgrades: tuple[str, ...] = ()
    old_side: "TorchRequest | None" = None  # on a target: whose versions it keeps where it can
    # Only a variation of the target has these.
    code: str | None = None  # the state whose code it runs, whatever its packages
    held_back: tuple[str, ...] = ()  # the names among `upgrades` that are pinned to stay, and not to move
    switches: tuple[str, ...] = ()  # the names of those that its ranks make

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
    def needs(self) -> list[Need]:
        return [package.need for package in self.packages]

    @property
    def identity(self) -> tuple[object, ...]:
        """Changes when a result on it no longer stands."""
        beside = self.dependencies and self.dependencies.digest, self.upgrades, *self.switches
        return self.key, self.env, beside, self.old_side and self.old_side.identity

    @property
    def key(self) -> str:
        """The same for requests that one build serves, whatever their labels."""
        where = self.contents if self.source == "wheel" else (self.location, self.contents)
        pythons = self.python_version, self.python_preferred
        return digest(
            self.version, self.source, where, pythons, self.packages, self.cuda, self.cuda_preferred
        )


@dataclass(frozen=True)
class Environment:
    python: str
    source: str
    lock: Lock
    package: str | None = None  # the file that torch came from
    folder: str | None = None  # None: the user's own, which is never written to


@dataclass(frozen=True)
class Index:
    """One that torch comes from: a URL, or a folder."""

    location: str
    alone: bool = False  # otherwise PyPI supplies what it lacks

    def settings(self) -> tuple[list[str], dict[str, str]]:
        """Return uv's flags and variables. In a flag, the address would show its password to everyone."""
        if os.path.isdir(self.location) and not os.path.isdir(os.path.join(self.location, "torch")):
            return ["--no-index"] if self.alone else [], {"UV_FIND_LINKS": self.location}
        return [], {"UV_DEFAULT_INDEX" if self.alone else "UV_INDEX": self.location}


@dataclass(frozen=True)
class Site:
    """Where uv works, where it looks for packages, and for which torch it builds."""

    project: str | None = None  # a copy
    builds: str = "shared"  # uv would reuse a wheel that it built for any torch, so each has a cache
    torch: str | None = None  # the release for a build that installs a torch of its own
    import_path: tuple[str, ...] = ()  # where any other build finds torch
    index: Index | None = None
    indexes: Indexes = Indexes()
    replaces_pypi: bool = False  # the requirements name another index in its place


@dataclass(frozen=True)
class Installed:
    """What a step wanted, on one node."""

    python: str  # the environment's, unless conda had to add to it
    folder: str  # for PYTHONPATH, so that the packages reach neither torch nor another scenario
    lock: Lock
    versions: dict[str, str]
    builds: str  # as in a site

    @property
    def name(self) -> str:
        """Of its entry in the cache."""
        return os.path.basename(os.path.dirname(self.folder))
