"""What torch says is deprecated: by a decorator, or by a warning that every use gives."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import re
import sys
import textwrap
import warnings
from types import CodeType, ModuleType
from typing import Any, Iterator

from .signatures import constructor_of

_SAYS_SO = re.compile("deprecat|will be removed", re.I)
_of_modules: dict[str, str] = {}
_listeners: list[list[str]] = []


def listen() -> None:
    """Note the warnings that modules give as they are imported, whichever module imports them."""

    def warn(message: object, *args: object, **kwargs: object) -> None:
        frame = sys._getframe(1)
        if _SAYS_SO.search(str(message)):
            if frame.f_code.co_name == "<module>":
                _of_modules[frame.f_globals["__name__"]] = str(message)
            elif _listeners and not _is_importing(frame):
                _listeners[-1].append(str(message))

    warnings.warn = warn


def _is_importing(frame: Any) -> bool:
    while frame is not None and frame.f_code.co_name != "_find_and_load":
        frame = frame.f_back
    return frame is not None


@contextlib.contextmanager
def overheard() -> Iterator[list[str]]:
    _listeners.append([])
    try:
        yield _listeners[-1]
    finally:
        _listeners.pop()


def of(value: Any) -> str | None:
    if isinstance(value, ModuleType):
        return _of_modules.get(value.__name__)
    if inspect.isclass(value):
        return vars(value).get("__deprecated__") or of(constructor_of(value))
    for function in _layers(value):
        said = getattr(function, "__deprecated__", None) or _warning_among(_body_of(function.__code__))
        if said:
            return str(said)
    return None


def of_arguments(value: Any) -> dict[str, str]:
    """Find the parameters of which a function warns as soon as they are not at their default."""
    found = {}
    for function in _layers(constructor_of(value) if inspect.isclass(value) else value)[-1:]:
        for statement in _body_of(function.__code__):
            test = getattr(statement, "test", None)
            if isinstance(statement, ast.If) and isinstance(test, ast.Compare):
                parameter = inspect.signature(function).parameters.get(getattr(test.left, "id", ""))
                said = _warning_among(statement.body)
                if parameter and said and isinstance(test.ops[0], (ast.IsNot, ast.NotEq)):
                    with contextlib.suppress(ValueError):
                        if ast.literal_eval(test.comparators[0]) == parameter.default:
                            found[parameter.name] = said
    return found


def _layers(value: Any) -> list[Any]:
    """A Python function, and those that it wraps."""
    layers: list[Any] = []
    value = getattr(value, "__func__", value)
    while inspect.isfunction(value) and value not in layers:
        layers.append(value)
        value = getattr(value, "__wrapped__", None)
    return layers


@functools.lru_cache(maxsize=None)
def _body_of(code: CodeType) -> list[ast.stmt]:
    if not any("warn" in name for name in code.co_names):
        return []
    try:
        return list(getattr(ast.parse(textwrap.dedent(inspect.getsource(code))).body[0], "body", []))
    except (OSError, SyntaxError, TypeError):
        return []


def _warning_among(statements: list[ast.stmt]) -> str | None:
    for statement in statements:
        call = getattr(statement, "value", None)
        if any(isinstance(node, ast.Return) for node in ast.walk(statement)):
            return None  # what follows is for some calls only
        if isinstance(statement, ast.Expr) and isinstance(call, ast.Call) and call.args:
            text = _text_of(call.args[0])
            if "warn" in ast.dump(call.func) and _SAYS_SO.search(text):
                return text
    return None


def _text_of(node: ast.AST) -> str:
    if isinstance(node, (ast.JoinedStr, ast.BinOp)):
        return "".join(_text_of(part) for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr))
    try:
        return str(ast.literal_eval(node))
    except ValueError:
        return "…"
