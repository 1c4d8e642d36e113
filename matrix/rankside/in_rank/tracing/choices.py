"""The numbers and options that the job gave to a function of torch's, or made one of its objects with."""

from __future__ import annotations

import contextlib
import inspect
import weakref
from types import CodeType, FrameType
from typing import Any, Iterable

from ...trace_records import Value
from . import fingerprints

_MOST_REMEMBERED = 64  # for one object
_defaults: dict[CodeType, dict[str, Any] | None] = {}


def arguments_of(frame: FrameType) -> dict[str, Any]:
    code, given = frame.f_code, frame.f_locals
    count = code.co_argcount + code.co_kwonlyargcount + bool(code.co_flags & inspect.CO_VARARGS)
    return {name: given[name] for name in code.co_varnames[:count] if name in given}


def choices_among(arguments: dict[str, Any], frame: FrameType) -> list[Value]:
    """A default is marked, since another default is the release's doing and not the job's."""
    if frame.f_code not in _defaults:
        _defaults[frame.f_code] = _defaults_of(frame, type(arguments.get("self")))
    defaults, found = _defaults[frame.f_code], []
    for name, given in arguments.items():
        by_default = dict(fingerprints.parts_of((defaults or {}).get(name), name))
        for label, part in fingerprints.parts_of(given, name):
            value = None if fingerprints.is_a_tensor(part) else fingerprints.of(label, part)
            if value:
                is_default = defaults is None or value == fingerprints.of(label, by_default.get(label))
                found.append(value._replace(is_default=is_default))
    return found[:_MOST_REMEMBERED]


def _defaults_of(frame: FrameType, owner: type) -> dict[str, Any] | None:
    name = frame.f_code.co_name
    for named in filter(
        inspect.isfunction, [*(vars(each).get(name) for each in owner.__mro__), frame.f_globals.get(name)]
    ):
        function = inspect.unwrap(named)
        if getattr(function, "__code__", None) is frame.f_code:
            return {each.name: each.default for each in inspect.signature(function).parameters.values()}
    return None


class MadeWith:
    """What a scheduler or a loader does later follows from how it was made, and from what."""

    def __init__(self) -> None:
        self._choices: dict[int, tuple[weakref.ref[Any], list[Value]]] = {}

    def remember(self, made: Any, choices: list[Value]) -> None:
        if choices:
            with contextlib.suppress(TypeError):  # it is a plain value
                self._choices[id(made)] = weakref.ref(made), choices[:_MOST_REMEMBERED]

    def recall(self, parts: Iterable[tuple[str, Any]]) -> list[Value]:
        known = ((label, part, self._choices[id(part)]) for label, part in parts if id(part) in self._choices)
        return [
            value._replace(label=f"{value.label} of {label}")
            for label, part, (reference, choices) in known
            if reference() is part
            for value in choices
        ]
