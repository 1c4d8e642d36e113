"""In a try of --remedy: make a change that the user would write into the job. Each is a named patch.

Its error is not guarded, since the user's line would raise it too.
"""

from __future__ import annotations

import ast
import fnmatch
import functools
import inspect
from typing import Any

from ..imports import after_import
from . import Context


def start(context: Context) -> None:
    for switch in context.settings["switches"]:
        make = _give_keyword if switch["callee"] else _run_line
        after_import({switch["module"]: functools.partial(make, switch)})


def _run_line(switch: dict[str, Any], module: Any) -> None:
    exec(f"import {', '.join(switch['imports'])}\n{switch['code']}", {})


def _give_keyword(switch: dict[str, Any], module: Any) -> None:
    """Change the default. A wrapper would put a frame into stacks and compiled graphs."""
    keyword, _, value = switch["code"].partition("=")
    for name in fnmatch.filter(vars(module), switch["callee"]):
        callee = getattr(module, name)
        function = inspect.unwrap(callee.__init__ if inspect.isclass(callee) else callee)
        if inspect.isfunction(function):
            _set_default(function, keyword, ast.literal_eval(value))


def _set_default(function: Any, keyword: str, value: object) -> None:
    if keyword in (function.__kwdefaults__ or ()):
        function.__kwdefaults__[keyword] = value
    elif function.__defaults__:
        names = function.__code__.co_varnames[: function.__code__.co_argcount][-len(function.__defaults__) :]
        function.__defaults__ = tuple(
            value if name == keyword else was for name, was in zip(names, function.__defaults__)
        )
