"""What a project's files declare of its environment, whatever their format."""

from collections.abc import Iterable
from dataclasses import dataclass

from matrix.spec.conda_needs import CondaPackages
from matrix.spec.needs import Need


@dataclass(frozen=True)
class Indexes:
    """Where packages are looked for, as pip's options say it."""

    default: str | None = None  # in place of PyPI
    extra: tuple[str, ...] = ()  # before the default
    links: tuple[str, ...] = ()  # folders or pages of files
    flags: tuple[str, ...] = ()  # uv's, such as --no-index

    def __or__(self, weaker: "Indexes") -> "Indexes":
        return Indexes(
            self.default or weaker.default,
            tuple(dict.fromkeys(self.extra + weaker.extra)),
            tuple(dict.fromkeys(self.links + weaker.links)),
            tuple(dict.fromkeys(self.flags + weaker.flags)),
        )

    @property
    def lines(self) -> list[str]:
        """The addresses, for a requirements file. As arguments they would show their secrets to everyone."""
        return [
            *([f"--index-url {self.default}"] if self.default else []),
            *(f"--extra-index-url {each}" for each in self.extra),
            *(f"--find-links {each}" for each in self.links),
        ]


@dataclass(frozen=True)
class Declared:
    needs: tuple[Need, ...] = ()
    constraints: tuple[Need, ...] = ()  # they limit a version, and ask for nothing
    indexes: Indexes = Indexes()
    remote: tuple[str, ...] = ()  # lines that include a file by its URL, which uv fetches
    is_complete: bool = False  # `needs` pins every package, as a lock does
    pythons: str = ""  # a specifier of those that it admits
    python: str | None = None  # the one that it asks for, such as 3.12
    pyproject: str | None = None  # the one whose [tool.uv.sources] apply, if that is not the project's own
    interpreter: str | None = None  # whose installed packages are inherited
    conda: CondaPackages = CondaPackages()

    @classmethod
    def merged(cls, parts: Iterable["Declared"]) -> "Declared":
        parts, indexes, conda = list(parts), Indexes(), CondaPackages()
        for part in parts:
            indexes |= part.indexes
            conda |= part.conda
        return cls(
            needs=tuple(need for part in parts for need in part.needs),
            constraints=tuple(need for part in parts for need in part.constraints),
            indexes=indexes,
            remote=tuple(line for part in parts for line in part.remote),
            is_complete=len(parts) == 1 and parts[0].is_complete,
            pythons=",".join(part.pythons for part in parts if part.pythons),
            python=next((part.python for part in parts if part.python), None),
            pyproject=next((part.pyproject for part in parts if part.pyproject), None),
            interpreter=next((part.interpreter for part in parts if part.interpreter), None),
            conda=conda,
        )

    @property
    def text(self) -> str:
        """Every requirement and address in it, with their secrets."""
        return "\n".join(
            [
                *(need.pin for need in self.needs + self.constraints),
                *self.indexes.lines,
                *self.remote,
                *self.conda.places,
            ]
        )

    def torch_on(self, python: str) -> Need | None:
        """What it asks of torch, the most exact first."""
        named = [
            need for need in self.needs + self.constraints if need.name == "torch" and need.holds_on(python)
        ]
        return max(named, key=lambda need: (bool(need.version), bool(need.specifier)), default=None)
