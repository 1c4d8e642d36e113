"""Marks of how far a thread has come. Two sets of marks that differ show progress.

Code without a `while` loop comes to an end, so there any change counts. A `while` loop may be a poll, which
counts its tries and calls many things. So inside one, only a change in what could end it counts, or in the
tensors and containers that it works on.
"""

from __future__ import annotations

import ast
import time
from types import FrameType
from typing import Any, Iterable, Iterator, NamedTuple

from . import source, values

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_WAYS_OUT = (ast.Break, ast.Return, ast.Raise, ast.Assert, ast.Yield)
_CLOCKS = {"time", "time_ns", "monotonic", "monotonic_ns", "perf_counter", "perf_counter_ns", "now"}
_CLOCKS |= {"utcnow", "process_time", "thread_time", "default_timer"}


class ThreadProgress(NamedTuple):
    marks: list[object]
    calls: tuple[object, ...]  # each function, with its `for` loops' counters and the work handed to it
    nap: tuple[float, bool] | None  # it is in a sleep of so many seconds; whether that is inside a `while`


def read(stack: list[FrameType], awaited: bool) -> ThreadProgress:
    """Read a thread's marks. One that nobody awaits may be a monitor, whose growing list is no progress."""
    marks: list[object] = []
    calls: list[object] = []
    in_while, in_own_while, nap = False, False, None
    for frame in stack:
        filename, line = frame.f_code.co_filename, frame.f_lineno or 0
        if source.is_ours(filename):
            continue
        around = [statement for statement, _ in source.enclosing(filename, line)]
        variables = {**frame.f_globals, **frame.f_locals}
        targets = [variables.get(name) for name in _loop_targets(around)]
        own = [] if frame.f_locals is frame.f_globals else list(frame.f_locals.values())
        loop = next((each for each in around if isinstance(each, ast.While)), None)
        in_own_while = in_own_while or (loop is not None and source.is_users(filename))
        # A library's loop that calls the user's code, as a pool's does, hands it work.
        given = own if source.is_users(filename) and not in_own_while else []
        counters = [each for each in targets if type(each) is int]
        calls.append((filename, frame.f_code.co_name, *counters, *map(values.identity, given)))
        if not in_while and loop is None:
            marks += [filename, line, *map(values.identity, [*targets, *own])]
        elif not in_while and loop is not None:
            outer = _loop_targets(around[: around.index(loop)])
            marks += [filename, loop.lineno, *(values.identity(variables.get(name)) for name in outer)]
            marks += _while_marks(loop, variables, source.is_users(filename), awaited)
            in_while = True
        if source.is_users(filename) and around:
            seconds = _nap_seconds(around[-1], variables)
            nap = (seconds, in_while) if seconds else None
    return ThreadProgress(marks, tuple(calls), nap)


def _loop_targets(around: list[ast.stmt]) -> list[str]:
    targets = [loop.target for loop in around if isinstance(loop, ast.For)]
    for node in _own_expressions(around[-1]) if around else ():
        if isinstance(node, _COMPREHENSIONS):
            targets += [clause.target for clause in node.generators]
    return _names(targets)


def _own_expressions(statement: ast.stmt) -> Iterator[ast.AST]:
    """Yield its expressions, without those of the statements in its body."""
    for child in ast.iter_child_nodes(statement):
        if not isinstance(child, (ast.stmt, ast.excepthandler)):
            yield from ast.walk(child)


def _names(trees: Iterable[ast.AST]) -> list[str]:
    """List the names of variables and attributes alike."""
    nodes = (node for tree in trees for node in ast.walk(tree))
    return sorted({getattr(node, "id", None) or getattr(node, "attr", "") for node in nodes} - {""})


def _while_marks(loop: ast.While, variables: dict[str, Any], users: bool, awaited: bool) -> list[object]:
    steering = _names(_exit_tests(loop))
    if (
        not steering and users and awaited
    ):  # with no way out it waits for nothing, so all that it does is work
        steering = [name for name in _names([loop]) if name not in _CLOCKS]
    reach = values.Dependencies(steering, variables, floats=users)
    marks = reach.marks
    # The user's loop that watches the clock will end. A library's only gives up, after minutes.
    if users and _exit_tests(loop) and _CLOCKS & reach.own_names:
        marks.append(time.monotonic())
    if users and awaited:
        marks += [values.contents(variables.get(name)) for name in _names([loop])]
    return marks


def _exit_tests(loop: ast.While) -> list[ast.AST]:
    tests: list[ast.AST] = [loop.test] if _names([loop.test]) else []
    for node in ast.walk(loop):
        if isinstance(node, ast.Assert):
            tests.append(node.test)
        elif isinstance(node, ast.If) and _leaves([node]):
            tests.append(node.test)
        elif isinstance(node, ast.Try) and _leaves([node]):  # until a call raises, or until it does not
            calls = (inner for step in node.body for inner in ast.walk(step))
            tests += [call for call in calls if isinstance(call, ast.Call) and "sleep" not in _names([call])]
    return tests


def _leaves(trees: Iterable[ast.AST]) -> bool:
    return any(
        isinstance(node, _WAYS_OUT)
        or (isinstance(node, ast.Call) and {"exit", "_exit"} & {*_names([node.func])})
        for tree in trees
        for node in ast.walk(tree)
    )


def _nap_seconds(statement: ast.stmt, variables: dict[str, Any]) -> float | None:
    """Read the length of `sleep(10)`, `event.wait(10)` or `timeout=10`: a long call with a known end."""
    for call in (node for node in _own_expressions(statement) if isinstance(node, ast.Call)):
        limits = [keyword.value for keyword in call.keywords if keyword.arg == "timeout"]
        limits += call.args[:1] if {"sleep", "wait"} & {*_names([call.func])} else []
        if limits:
            return values.number(limits[0], variables)
    return None
