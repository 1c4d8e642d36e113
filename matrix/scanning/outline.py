"""What one file defines and uses, in terms that need no other file and no torch."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from matrix.scanning.trees import Position

CALL, SUPER = "()", "super()"
HERE = ""  # the module of a path that starts at one of the file's own names or classes


class Path(NamedTuple):
    """A way to a value: a module, then attributes and calls. `torch.optim.SGD().step` is one."""

    module: str
    steps: tuple[str, ...] = ()

    def then(self, *steps: str) -> "Path":
        return Path(self.module, self.steps + steps)

    @property
    def is_torchs(self) -> bool:
        return self.module == "torch" or self.module.startswith("torch.")

    @property
    def dotted(self) -> str:
        return ".".join([self.module, *(step for step in self.steps if step != CALL)])


# All that an expression may be. It is empty for None, and holds None for what cannot be told.
Paths = tuple[Path | None, ...]
OPAQUE: Paths = (None,)
Role = Literal["import", "attribute", "name", "assignment", "call", "override", "subclass"]
Parameters = tuple[tuple[str, int, str | None], ...]  # each with its kind, as in `inspect`, and its default


class Arguments(NamedTuple):
    positional: int
    keywords: tuple[str, ...]
    has_more: bool = False  # by * or **


class Use(NamedTuple):
    role: Role
    paths: Paths
    arguments: Arguments | None = None  # of a call
    parameters: Parameters = ()  # of an override


class ClassOutline(NamedTuple):
    bases: Paths
    members: dict[str, Paths]  # with those that its methods assign


@dataclass
class Outline:
    names: dict[str, Paths] = field(default_factory=dict)  # at the top level
    stars: list[str] = field(default_factory=list)  # the modules of its `import *`
    classes: dict[str, ClassOutline] = field(default_factory=dict)  # by their names and lines
    uses: dict[Use, list[Position]] = field(default_factory=dict)
    problem: str | None = None  # why it could not be read
