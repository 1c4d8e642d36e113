"""A source is a file, or an installed environment, that says which packages a project has."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import tomli

from matrix.core import limits
from matrix.core.errors import InputError
from matrix.core.text import read_text
from matrix.environments import pypi
from matrix.environments.cache import Cache
from matrix.environments.request import Lock, Site
from matrix.spec.declared import Declared
from matrix.spec.needs import PROJECT_VARIABLE, Need

Files = dict[str, str]  # texts by their paths in the project


@dataclass(frozen=True)
class Selection:
    """The optional parts of a project that the user asked for."""

    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    is_whole: bool = False  # with the project itself and its default groups, as `uv sync` installs it


@dataclass(frozen=True)
class Target:
    """What the target resolved to, on a node that has it."""

    cache: Cache
    site: Site  # its project is a scratch copy, if the scenario has one
    python: str  # the interpreter
    declared: Declared
    pins: list[Need]
    base: Lock  # of torch's build, with what conda added for the job
    upgraded: tuple[str, ...] = ()

    @property
    def versions(self) -> dict[str, str]:
        return {pin.name: pin.version for pin in self.pins if pin.name and pin.version}

    def compiled(self, *options: str) -> str:
        """Have uv write the pins in another form."""
        options = ("--no-deps", "--no-header", "--no-annotate", "--quiet", "--python", self.python, *options)
        return pypi.compiled(self.cache, self.site, self.pins, options)


class Source(ABC):
    """It is read where the command runs, and then travels to the nodes."""

    usual_names: ClassVar[tuple[str, ...]] = ()  # under which a project is searched for it
    is_a_lock: ClassVar[bool] = False
    has_selections: ClassVar[bool] = False  # extras or groups

    def __init__(self, path: Path, project: Path, selection: Selection) -> None:
        self.path, self.project, self.selection = path, project, selection
        self.declared = self.read()

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return path.name in cls.usual_names

    @abstractmethod
    def read(self) -> Declared: ...

    @property
    def contents(self) -> object:
        """Changes when the environment may have."""
        return self.declared

    @property
    def name(self) -> str:
        """Its path from the project, if it is inside."""
        path, root = self.path.absolute(), self.project.absolute()
        return str(path.relative_to(root) if path.is_relative_to(root) else path)

    def without_torch(self) -> str:
        """Say why it gives no torch."""
        return f"{self.name} does not ask for torch"

    def target_lock(self, target: Target) -> Files:
        """Write the target in a form that the project can adopt. Any tool reads this one."""
        return as_requirements(target)


def as_requirements(target: Target) -> Files:
    options = [*target.declared.indexes.lines, *(f for f in target.declared.indexes.flags if "-binary" in f)]
    pins = [pin.pin for pin in target.pins]
    if any(need.hashes for need in target.declared.needs):
        pins = target.compiled("--generate-hashes").splitlines()
    text = "\n".join([*options, *pins]).replace(f"file://${{{PROJECT_VARIABLE}}}", ".")
    return {"requirements.txt": text.replace(f"${{{PROJECT_VARIABLE}}}", ".") + "\n"}


def check_lock(path: Path, locked: Sequence[Need], asked: Iterable[Need], command: str) -> None:
    """Refuse a lock that lacks what its pyproject.toml asks for."""
    for need in (each for each in asked if not each.marker and not each.path):
        pins = (pin for pin in locked if pin.name == need.name)
        if not any(not pin.specifier or need.admits(str(pin.version)) for pin in pins):
            raise InputError(f"{path}: is out of date, since pyproject.toml asks for {need}; run `{command}`")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomli.loads(read_text(path, limits.REQUIREMENTS_BYTES))
    except tomli.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None


def from_folder(need: Need, folder: Path, project: Path) -> Need:
    """Make a path that starts at that folder start at the project."""
    return replace(need, path=str((folder / need.path).absolute())).anchored(project) if need.path else need
