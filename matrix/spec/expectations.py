"""A table of the verdicts that a scenario's cells were measured to have. `matrix expect` writes it."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from matrix.core import limits
from matrix.core.errors import InputError
from matrix.core.place import Params
from matrix.core.text import decode
from matrix.core.verdicts import Verdict
from matrix.spec.conditions import Release, dotted, release_of

_AXES = ["variant", "backend", "world_size", "nodes"]
_RELEASE = re.compile(r"\d+\.\d+\.\d+")
_READ_AS_A_FORMULA = ("=", "+", "-", "@", "'")


class Ending(str, Enum):
    """A verdict that can be expected, with `reproduced` told apart by how it shows. The worst come first."""

    WRONG = "wrong"
    CRASH = "crash"
    HANG = "hang"
    ERROR = "error"
    FLAKY = "flaky"
    REFUSED = "refused"
    PASS = "pass"

    @property
    def verdict(self) -> Verdict:
        return _VERDICTS.get(self, Verdict.REPRODUCED)


SILENT = (Ending.WRONG, Ending.CRASH, Ending.HANG)  # no exception tells the user
_VERDICTS = {Ending.PASS: Verdict.PASSED, Ending.REFUSED: Verdict.UNSUPPORTED, Ending.FLAKY: Verdict.FLAKY}
_WORDS = {ending.value: ending for ending in Ending}


class Row(NamedTuple):
    variant: str
    backend: str
    world_size: int
    nodes: int
    params: Params

    @classmethod
    def of(cls, variant: str, backend: str, world_size: int, nodes: int, params: dict[str, str]) -> "Row":
        """Make a row without the empty values, which a table cannot tell from missing ones."""
        return cls(variant, backend, world_size, nodes, Params((k, v) for k, v in params.items() if v))


Table = dict[Row, dict[Release, Ending]]


@dataclass(frozen=True, eq=False)
class Expectations:
    path: Path

    @cached_property
    def digest(self) -> str:
        return sha256(self._data).hexdigest()

    @cached_property
    def table(self) -> Table:
        lines = csv.reader(io.StringIO(decode(self._data), newline=""))
        try:
            return dict(_rows([field.strip() for field in line] for line in lines if any(line)))
        except (ValueError, csv.Error) as error:
            raise InputError(f"{self.path}:{lines.line_num}: {error}") from None

    def ending(self, row: Row, release: Release) -> Ending | None:
        return self.table.get(row, {}).get(release)

    @cached_property
    def _data(self) -> bytes:
        try:
            if self.path.stat().st_size > limits.EXPECTATIONS_BYTES:
                raise InputError(f"{self.path}: is past the limit of {limits.EXPECTATIONS_BYTES >> 20} MB")
            return self.path.read_bytes()
        except FileNotFoundError:
            raise InputError(f"{self.path}: is missing; `matrix expect RUN` writes it") from None
        except OSError as error:
            raise InputError(f"{self.path}: cannot read it: {error.strerror}") from None


def _rows(lines: Iterator[list[str]]) -> Iterator[tuple[Row, dict[Release, Ending]]]:
    header = next(lines, _AXES)
    if header[: len(_AXES)] != _AXES:
        raise ValueError(f"the first line must begin with {','.join(_AXES)}, with commas between them")
    columns = list(enumerate(header))[len(_AXES) :]
    params = [(at, name) for at, name in columns if name.isidentifier()]
    releases = [
        (at, found) for at, name in columns if _RELEASE.fullmatch(name) and (found := release_of(name))
    ]
    for _, name in columns:
        if not (name.isidentifier() or _RELEASE.fullmatch(name)):
            raise ValueError(f"'{name}' is neither a param nor a release such as 2.7.1")
    for line in lines:
        if len(line) != len(header):
            raise ValueError(f"this line has {len(line)} fields, and the first has {len(header)}")
        variant, backend, size, nodes = line[: len(_AXES)]
        if not (size.isdecimal() and nodes.isdecimal()):
            raise ValueError("world_size and nodes must be whole numbers")
        if unknown := [line[at] for at, _ in releases if line[at] and line[at].lower() not in _WORDS]:
            raise ValueError(f"'{unknown[0]}' is none of {', '.join(_WORDS)}")
        values = {name: line[at].removeprefix("'") for at, name in params}
        verdicts = {release: _WORDS[line[at].lower()] for at, release in releases if line[at]}
        yield Row.of(variant, backend.removeprefix("'"), int(size), int(nodes), values), verdicts


def as_text(table: Table) -> str:
    names = list(dict.fromkeys(name for row in sorted(table, key=lambda r: r.variant) for name in row.params))
    releases = sorted({release for verdicts in table.values() for release in verdicts})
    lines = [
        [row.variant, _as_typed(row.backend), row.world_size, row.nodes]
        + [_as_typed(row.params.get(name, "")) for name in names]
        + [verdicts[release].value if release in verdicts else "" for release in releases]
        for row, verdicts in table.items()
        if verdicts
    ]
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows([[*_AXES, *names, *map(dotted, releases)], *sorted(lines)])
    return out.getvalue()


def _as_typed(text: str) -> str:
    return "'" + text if text.startswith(_READ_AS_A_FORMULA) else text
