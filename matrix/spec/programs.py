"""The kinds of program that a cell can run. A new kind is one class here, and its name in PROGRAMS."""

import os
import re
import shlex
import shutil
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

from matrix.core import limits, placeholders
from matrix.core.errors import did_you_mean


@dataclass(frozen=True)
class Program(ABC):
    key: ClassVar[str]  # of scenario.yaml, whose value is the target
    default_launch: ClassVar[str] = "ranks"
    # True: `argv` is for the Python under test, so it can be forked, and must report reaching its end.
    # False: `argv` names an executable, which has started once it runs and has ended once it exits.
    in_python: ClassVar[bool] = True
    # True: it is the user's own job, which runs in a copy of a project and expects no variable of ours.
    is_a_job: ClassVar[bool] = False
    # Unless the user sets a limit: for how long a job may show no progress, and for how long it may run.
    quiet_seconds: ClassVar[float] = 300.0
    longest_seconds: ClassVar[float] = limits.TIMEOUT_SECONDS
    packages: ClassVar[tuple[str, ...]] = ()
    variables: ClassVar[Mapping[str, str]] = {}
    check_param: ClassVar[str | None] = None  # the param that names each check, if it reports checks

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
    def spans_nodes(self) -> bool:
        """Whether it can have ranks on several nodes. A launcher then runs once on each."""
        return not self.starts_own_ranks

    @property
    def name(self) -> str:
        """For its row, where the user gives none."""
        return Path(self.target).stem

    @property
    def texts(self) -> tuple[str, ...]:
        """All in which placeholders are filled."""
        return self.args

    @property
    def main_file(self) -> str | None:
        """Among the scenario's files, the one that reports quote."""
        return None

    def problem_in(self, folder: Path) -> str | None:
        """Why it cannot run in a scenario's folder, as far as that shows before it starts."""
        return None

    def foreign_need(self, folder: Path) -> str | None:
        """What it lacks, unless some package brings it."""
        return None

    def within(self, folder: str) -> "Program":
        """Adapt it to run in a copy of the scenario's folder."""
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


class Module(Program):
    key = "module"
    is_a_job = True

    def argv(self) -> list[str]:
        return ["-m", self.target, *self.args]

    @property
    def name(self) -> str:
        return self.target

    def problem_in(self, folder: Path) -> str | None:
        parts = self.target.split(".")
        if not all(part.replace("-", "_").isidentifier() for part in parts) or self.target.endswith(".py"):
            return f"'{self.target}' is not the name of a module, such as trainer.main"
        path = folder.joinpath(*parts)
        if (folder / parts[0] / "__init__.py").exists() and not (
            path.is_dir() or any(path.parent.glob(f"{path.name}.*"))
        ):
            hint = did_you_mean(path.name, (other.stem for other in path.parent.glob("*.py")))
            return f"there is no module '{self.target}' in {folder}{hint}"
        return None

    def foreign_need(self, folder: Path) -> str | None:
        top = self.target.partition(".")[0]
        is_there = (folder / top).exists() or any(folder.glob(f"{top}.*"))
        known = is_there or top in (*sys.stdlib_module_names, "torch")
        return None if known else f"there is no module '{top}' in {folder}"


class Command(Program):
    key = "command"
    default_launch, in_python, is_a_job = "self", False, True

    def argv(self) -> list[str]:
        return ["bash", "-c", " ".join([self.target, *map(shlex.quote, self.args)])]

    @property
    def spans_nodes(self) -> bool:
        return True

    @property
    def name(self) -> str:
        named = re.search(r"([\w-]+)\.(?:py|sh)\b|\s-m\s+(?!torch\.)([\w.]+)", self.target)
        return named[1] or named[2] if named else self.key

    @property
    def texts(self) -> tuple[str, ...]:
        return (self.target, *self.args)

    def filled(self, values: Mapping[str, str]) -> Program:
        return replace(super().filled(values), target=placeholders.fill_command(self.target, values))

    def problem_in(self, folder: Path) -> str | None:
        program, *arguments = self._plain_words() or [""]
        is_a_path = "/" in program and not os.path.isabs(program)
        scripts = [word for word in arguments if re.fullmatch(r"\w[\w./-]*\.(py|sh)", word)][:1]
        for name in [program, *scripts] if is_a_path else scripts:
            if not os.path.exists(folder / name):
                hint = did_you_mean(name, (path.name for path in folder.iterdir()))
                return f"there is no '{name}' in {folder}{hint}"
        if is_a_path and not os.access(folder / program, os.X_OK):
            return f"'{program}' is not executable; use `bash {program}`, or chmod +x"
        return None

    def foreign_need(self, folder: Path) -> str | None:
        program = next(iter(self._plain_words()), "python")
        known = "/" in program or re.fullmatch(r"python[\d.]*|torchrun|exec|exit|time|source|\.", program)
        return None if known or shutil.which(program) else f"there is no program '{program}' on PATH"

    def _plain_words(self) -> list[str]:
        """Split the command, without the variables in front. Empty if only a shell can tell what runs."""
        if re.search(r"[;&|<>()$`~*?\n]|\bPATH=", self.target):
            return []
        try:
            words = shlex.split(self.target)
        except ValueError:
            return []
        while words and re.match(r"\w+=", words[0]):
            del words[0]
        return [] if words and "{" in words[0] else words


class Pytest(Program):
    key = "pytest"
    is_a_job, packages, check_param = True, ("pytest",), "test"
    quiet_seconds, longest_seconds = 60.0, 1800.0
    variables = {"PYTEST_PLUGINS": "_matrix_rank.in_rank.pytest_plugin"}

    def argv(self) -> list[str]:
        return ["-m", "pytest", self.target, *self.args]

    @property
    def name(self) -> str:
        return Path(self.target.partition("::")[0]).stem or self.key

    def problem_in(self, folder: Path) -> str | None:
        path = os.path.normpath(self.target.partition("::")[0])
        if os.path.isabs(path) or path.split("/")[0] == "..":
            return f"'{self.target}' must be inside the project, {folder}"
        if not os.path.exists(folder / path):
            hint = did_you_mean(path, (each.name for each in folder.iterdir()))
            return f"there is no '{path}' in {folder}{hint}"
        return None


PROGRAMS: dict[str, type[Program]] = {kind.key: kind for kind in (Script, Module, Command, Pytest)}
