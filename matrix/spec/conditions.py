"""Conditions on a torch release (`>=2.4,<2.8`) and on a count (`>=2`)."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

Release = tuple[int, int, int]

_CLAUSE = re.compile(r"(==|!=|<=|>=|~=|<|>|=)?\s*v?(\d{1,6}(?:\.\d{1,6}){0,2})(\.\*|\.x)?")
_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}
_Clause = tuple[str, tuple[int, ...]]


@lru_cache  # it is asked several times for each cell
def release_of(version: str) -> Release | None:
    """Read `2.1.2.post104`, `2.16.0+cu132` and `2.9.0.dev20250801` as 2.1.2, 2.16.0 and 2.9.0."""
    found = re.match(r"(\d+)\.(\d+)(?:\.(\d+))?", version)
    return (int(found[1]), int(found[2]), int(found[3] or 0)) if found else None


@lru_cache
def is_prerelease(version: str) -> bool:
    return bool(re.match(r"[\d.]+[-.]?(a|b|rc|dev)", version))


def dotted(release: tuple[int, ...]) -> str:
    return ".".join(map(str, release))


@dataclass(frozen=True)
class Condition:
    """Holds where all clauses of any one alternative do."""

    text: str
    alternatives: tuple[tuple[_Clause, ...], ...]

    def __str__(self) -> str:
        return self.text

    def __contains__(self, count: object) -> bool:
        return isinstance(count, int) and self.holds(count)

    def holds(self, value: int | Release) -> bool:
        parts = (value,) if isinstance(value, int) else value
        return any(
            all(_OPERATORS[name](parts[: len(bound)], bound) for name, bound in clauses)
            for clauses in self.alternatives
        )


def parse_condition(texts: list[str], *, counts: bool) -> Condition:
    alternatives: list[tuple[_Clause, ...]] = []
    for text in texts:
        pieces = [piece.strip() for piece in text.split(",") if piece.strip()] or [""]
        if all(piece[:1].isdigit() for piece in pieces):  # "2, 4" lists values; ">=2, <=4" bounds one
            alternatives.extend(tuple(_clauses(piece, counts)) for piece in pieces)
        else:
            alternatives.append(tuple(clause for piece in pieces for clause in _clauses(piece, counts)))
    return Condition(" or ".join(texts), tuple(alternatives))


def _clauses(text: str, counts: bool) -> list[_Clause]:
    low, dots, high = text.partition("..")
    if dots:
        return [*_clauses(f">={low}", counts), *_clauses(f"<={high}{'' if counts else '.*'}", counts)]
    found = _CLAUSE.fullmatch(text)
    if not found or (counts and "." in text):
        example = "'2' or '>=2'" if counts else "'2.7.1' or '>=2.4,<2.8'"
        raise ValueError(f"'{text}' is not a condition such as {example}")
    name, bound = found[1], tuple(map(int, found[2].split(".")))
    if name == "~=":
        return [(">=", bound), ("==", bound[:-1])]
    # As in --torch, `2.7` and `==2.7` mean the whole minor; `<=2.7` is pip's, and ends at 2.7.0.
    if not counts and not found[3] and name in ("<", "<=", ">", ">="):
        bound = (*bound, 0, 0)[:3]
    return [("==" if name in (None, "=") else name, bound)]
