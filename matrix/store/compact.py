"""Cells that take little memory. A run has up to 250,000, and most of what they say, others say too."""

import contextlib
import gc
from collections.abc import Hashable, Iterator
from typing import Any, TypeVar

from matrix.store.results import Attempt, Cause, CellResult, Diagnosis, RankResult

T = TypeVar("T")
_MOST_REMEMBERED, _MANY_OBJECTS = 4096, 100_000
_NO_GPUS: list[str] = []
_remembered: dict[Hashable, Any] = {}
# Pydantic's set of the fields that were given is larger than the rest of a record.
_ALL_FIELDS = {kind: set(kind.model_fields) for kind in (CellResult, Attempt, RankResult)}


def cell_from(text: str | bytes) -> CellResult:
    """Read a cell from JSON, since pydantic then makes one object of equal short strings."""
    cell = CellResult.model_validate_json(text)
    values = _values_of(cell)
    if build := values["build"]:
        values["build"] = _one_of_its_kind(build, build.package, len(build.packages))
    values["cause"], values["diagnosis"] = _cause(values["cause"]), _diagnosis(values["diagnosis"])
    for attempt in map(_values_of, values["attempts"]):
        attempt["cause"], attempt["diagnosis"] = _cause(attempt["cause"]), _diagnosis(attempt["diagnosis"])
        for name in ("initialised", "patches", "series"):
            if each := attempt[name]:
                attempt[name] = _one_of_its_kind(each, name, len(each))
        for rank in map(_values_of, attempt["ranks"]):
            rank["outcome"], rank["gpus"] = _cause(rank["outcome"]), rank["gpus"] or _NO_GPUS
    return cell


@contextlib.contextmanager
def many_cells() -> Iterator[None]:
    """Hold off the garbage collector, which would walk them now and later, though they hold no cycle."""
    was_enabled, before = gc.isenabled(), gc.get_count()[0]
    gc.disable()
    try:
        yield
    finally:
        if gc.get_count()[0] - before > _MANY_OBJECTS:
            gc.freeze()
        if was_enabled:
            gc.enable()


def _values_of(record: CellResult | Attempt | RankResult) -> dict[str, Any]:
    object.__setattr__(record, "__pydantic_fields_set__", _ALL_FIELDS[type(record)])
    return record.__dict__


def _cause(cause: Cause | None) -> Cause | None:
    return cause and _one_of_its_kind(cause, cause.rank, cause.echo, cause.traceback or cause.message)


def _diagnosis(diagnosis: Diagnosis | None) -> Diagnosis | None:
    return diagnosis and _one_of_its_kind(diagnosis, diagnosis.summary)


def _one_of_its_kind(value: T, *key: Hashable) -> T:
    """Return an equal value that is known already. Nothing changes such a value in a stored cell."""
    known: T | None = _remembered.get(key)
    if known is not None and _plain(known) == _plain(value):
        return known
    if len(_remembered) > _MOST_REMEMBERED:
        _remembered.clear()
    _remembered[key] = value
    return value


def _plain(value: Any) -> Any:
    """Return its bare fields, which are far quicker to compare than a record."""
    if type(value) is list and value and type(value[0]) is not str:
        return [getattr(each, "__dict__", each) for each in value]
    return getattr(value, "__dict__", value)
