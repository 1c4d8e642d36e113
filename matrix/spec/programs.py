"""The kinds of program that a cell can run. A new kind is one class here, and its name in PROGRAMS."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

from matrix import placeholders
from matrix.errors import did_you_mean


@dataclass(frozen=True)
class Program(ABC):
    key: ClassVar[str]  # of scenario.yaml, whose value is the target
    default_launch: ClassVar[str] = "ranks"
    # True: `argv` is for the Python under test, so it can be forked, and must report reaching its end.
    # False: `argv` names an executable, which has started once it runs and has ended once it exits.
    in_python: ClassVar[bool] = True

    target: str
    args: tuple[str, ...] = ()
    launch: str | None = None

    @abstractmethod
    def argv(self) -> list[str]: ...

    @property
    def starts_own_ranks(self) -> bool:
        """Then it runs once, and its ranks are those of its descendants that join a process group."""
        return (self.launch or self.default_launch) == "self"

    @property
    def main_file(self) -> str | None:
        """Among the scenario's files, the one that reports quote."""
        return None

    def problem_in(self, folder: Path) -> str | None:
        """Why it cannot run in a scenario's folder, as far as that shows before it starts."""
        return None

    def within(self, folder: str) -> "Program":
        """As it runs in a copy of the scenario's folder."""
        return self

    def filled(self, values: Mapping[str, str]) -> "Program":
        return replace(self, args=tuple(placeholders.fill(argument, values) for argument in self.args))


class Script(Program):
    key = "script"

    def argv(self) -> list[str]:
        return [self.target, *self.args]

    @property
    def main_file(self) -> str:
        return self.target

    def problem_in(self, folder: Path) -> str | None:
        if os.path.isabs(self.target) or self.target.split("/")[0] == "..":
            return f"'{self.target}' must be a file inside the scenario's folder"
        if not os.path.isfile(folder / self.target):
            hint = did_you_mean(self.target, (path.name for path in folder.glob("*.py")))
            return f"there is no '{self.target}' in {folder}{hint}"
        return None

    def within(self, folder: str) -> Program:
        return replace(self, target=os.path.join(folder, self.target))


PROGRAMS: dict[str, type[Program]] = {kind.key: kind for kind in (Script,)}
