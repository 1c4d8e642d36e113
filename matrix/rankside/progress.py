"""A sample of where a process is. Two samples that differ show that it is getting on.

CPU time says nothing here, since a poll can spin and real work can sleep. What counts is a new
line outside any `while` loop, a `for` loop's next item, a change in what would end a `while`
loop, a changed tensor or container, and a further collective.
"""

from __future__ import annotations

import _thread
import ast
import contextlib
import sys
import time
from types import FrameType
from typing import Any, Iterable

from . import source

_CLOCKS = {"time", "time_ns", "monotonic", "monotonic_ns", "perf_counter", "perf_counter_ns", "now"}
_SCALARS = (bool, int, float, str, bytes, type(None))


def sample(deep: bool) -> dict[str, Any]:
    """Reading variables keeps them alive a little longer, so only a `deep` sample does."""
    frames = sys._current_frames()
    del frames[_thread.get_ident()]
    stacks = [source.stack(frame) for _, frame in sorted(frames.items())]
    calls = [(frame.f_code.co_filename, frame.f_code.co_name) for stack in stacks for frame in stack]
    # Threads that repeat each other, or come and go in a poll, are no news.
    state = {mark for stack in stacks for mark in _marks(stack, deep)}
    return {
        "deep": deep,
        "importing": any(filename.startswith("<frozen importlib") for filename, _ in calls),
        "calls": hash(tuple(calls)),
        "state": hash((frozenset(state), _collectives() if deep else None)),
    }


def _marks(stack: list[FrameType], deep: bool) -> Iterable[object]:
    may_be_polling = False
    for frame in stack:
        filename, line = frame.f_code.co_filename, frame.f_lineno or 0
        if not source.is_users(filename):
            continue
        for loop, _ in source.enclosing(filename, line):
            if not isinstance(loop, (ast.For, ast.While)):
                continue
            if not may_be_polling:
                yield filename, loop.lineno
                if deep:
                    yield from _loop_marks(loop, frame)
            may_be_polling = may_be_polling or isinstance(loop, ast.While)
        if not may_be_polling:
            yield filename, line


def _loop_marks(loop: ast.For | ast.While, frame: FrameType) -> Iterable[object]:
    variables = {**frame.f_globals, **frame.f_locals}
    steering = [loop.target] if isinstance(loop, ast.For) else _exit_tests(loop)
    for node in (node for test in steering for node in ast.walk(test)):
        if isinstance(node, ast.Name):
            value = variables.get(node.id)
            yield node.id, _scalar(value, id(value) if isinstance(loop, ast.For) else None)
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            owner = variables.get(node.value.id)
            yield node.attr, _scalar(getattr(owner, "__dict__", {}).get(node.attr), None)
        elif (
            isinstance(node, ast.Call) and getattr(node.func, "attr", getattr(node.func, "id", "")) in _CLOCKS
        ):
            yield time.monotonic()  # a loop that watches the clock will end
    for name in {node.id for node in ast.walk(loop) if isinstance(node, ast.Name)}:
        yield name, _contents(variables.get(name))


def _exit_tests(loop: ast.While) -> list[ast.expr]:
    tests = [loop.test]
    for node in ast.walk(loop):
        leaves = (isinstance(inner, (ast.Break, ast.Return, ast.Raise)) for inner in ast.walk(node))
        if isinstance(node, ast.If) and any(leaves):
            tests.append(node.test)
    return tests


def _scalar(value: object, otherwise: object) -> object:
    return repr(value) if type(value) in _SCALARS else otherwise


def _contents(value: Any) -> object:
    if type(value) in (list, dict, set):
        return len(value)
    tensor = getattr(sys.modules.get("torch"), "Tensor", None)
    if tensor is None or not issubclass(type(value), tensor):
        return None
    # A subclass could run code of its own, and an inference tensor has no version.
    with contextlib.suppress(RuntimeError):
        if type(value) is tensor:
            return id(value), value._version
    return id(value)


def _collectives() -> int:
    c10d = sys.modules.get("torch.distributed.distributed_c10d")
    total = 0
    for group in list(getattr(c10d, "_pg_map", ())):
        with contextlib.suppress(AttributeError, RuntimeError):
            total += group._get_sequence_number_for_group()
    return total
