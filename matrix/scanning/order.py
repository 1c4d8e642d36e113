"""What a scan is given, and what it gives back."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

BreakKind = Literal["removed", "signature", "default", "deprecated"]


class Interpreter(NamedTuple):
    python: str
    is_borrowed: bool  # it is the user's own, so it goes by their variables
    contents: str  # changes when its torch does


class KnownChange(NamedTuple):
    """What the catalogue knows of one name."""

    name: str  # with * for any text
    argument: str | None  # that is gone, or whose default changed
    since: tuple[int, ...]
    advice: str
    source: str | None
    handled_by: str | None  # a call by which a package adapts to it


class Code(NamedTuple):
    files: dict[str, bytes]  # by their paths in the project
    project: str | None  # where that really is
    known: list[KnownChange]


@dataclass(frozen=True)
class Order:
    code: Code
    sites: list[str]  # the target's folders of installed packages, in the order of its path
    old: Interpreter
    target: Interpreter
    cache: str


class Found(NamedTuple):
    file: str
    line: int
    name: str
    kind: BreakKind
    package: str | None
    advice: str
    source: str | None


@dataclass
class Result:
    found: list[Found] = field(default_factory=list)
    files: dict[str | None, int] = field(default_factory=dict)  # how many were read, of each package
    gaps: list[str] = field(default_factory=list)  # what could not be read or looked up
