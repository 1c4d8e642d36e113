"""The ways in which something can be called. A way is a list of parameters, each [name, kind, default]."""

from __future__ import annotations

import enum
import inspect
import re
import sys
from inspect import Parameter
from typing import Any, List, Optional, Tuple

Way = List[Tuple[str, int, Optional[str]]]  # the default as Python's text, or None if it is required
NOT_A_LITERAL = "..."
_INNERMOST = r"\([^()]*\)|\[[^\[\]]*\]|<[^<>]*>|'[^']*'"


def of(value: Any, is_bound: bool) -> tuple[list[Way] | None, bool]:
    """Return the ways, or None if they cannot be told, and whether they are those of native code."""
    if inspect.isclass(value):
        if type(value).__call__ is not type.__call__ and not _is_pybinds(type(value)):
            return None, False
        value, is_bound = constructor_of(value), True
    if value is object.__init__:
        return [[] if is_bound else [("self", Parameter.POSITIONAL_ONLY, None)]], False
    is_native = not inspect.isfunction(getattr(inspect.unwrap(value), "__func__", inspect.unwrap(value)))
    if is_native:
        ways = [_of_a_schema(each) for each in schemas_of(value)] or _documented(value)
    else:
        parameters = inspect.signature(value).parameters.values()
        ways = [[(each.name, int(each.kind), _literal(each.default)) for each in parameters]]
    if is_bound:
        ways = [way[1:] if way and way[0][1] != Parameter.VAR_POSITIONAL else way for way in ways]
    return ways or None, is_native


def constructor_of(cls: Any) -> Any:
    if cls.__init__ is object.__init__ and cls.__new__ is not object.__new__:
        return cls.__new__
    return cls.__init__


def _is_pybinds(metaclass: type) -> bool:
    return any(each.__name__ == "pybind11_type" for each in metaclass.__mro__)


def _literal(default: object) -> str | None:
    if default is Parameter.empty:
        return None
    if isinstance(default, enum.Enum):
        return f"{type(default).__name__}.{default.name}"
    items = default if isinstance(default, tuple) else [default]
    plain = (bool, int, float, str, type(None), sys.modules["torch"].dtype)
    return repr(default) if all(isinstance(item, plain) for item in items) else NOT_A_LITERAL


def schemas_of(value: Any) -> list[Any]:
    """Those of the operator behind a native function or a tensor's method."""
    torch, name = sys.modules["torch"], getattr(value, "__name__", None)
    holders = (torch._C._VariableFunctions, torch._C._nn, torch.Tensor)
    is_an_operator = isinstance(name, str) and any(getattr(each, name, None) is value for each in holders)
    if not is_an_operator or inspect.isfunction(value):
        return []
    return [each for each in torch._C._jit_get_schemas_for_operator(f"aten::{name}") if _takes_tensors(each)]


def tensors_taken_by(value: Any) -> list[bool]:
    """Say of each argument whether it is a tensor, for a function whose operator has just one form."""
    forms = (
        [each for each in schemas_of(value) if "(a!)" not in str(each)] if inspect.isbuiltin(value) else []
    )
    return ["Tensor" in str(each.type) for each in forms[0].arguments] if len(forms) == 1 else []


def _takes_tensors(schema: Any) -> bool:
    """TorchScript has operators of the same names for Python's own types."""
    return "Tensor" in str(schema)


def _of_a_schema(schema: Any) -> Way:
    keywords = str(schema).partition("*, ")[2].partition(") ->")[0]
    return [
        (
            "input" if each.name == "self" else each.name,
            Parameter.KEYWORD_ONLY
            if re.search(rf" {each.name}\b", keywords)
            else Parameter.POSITIONAL_OR_KEYWORD,
            NOT_A_LITERAL if re.search(rf" {each.name}=", str(schema)) else None,
        )
        for each in schema.arguments
    ]


def _documented(value: Any) -> list[Way]:
    """pybind11 writes each overload into the docstring. What people wrote there is not relied on."""
    holder = getattr(getattr(value, "__func__", value), "__self__", None)
    if not re.search("PyCapsule|pybind11", type(holder).__name__):
        return []
    name, text = re.escape(value.__name__), value.__doc__ or ""
    found = re.findall(rf"(?m)^\d+\. {name}\((.*)\) -> ", text) or re.findall(rf"^{name}\((.*)\) -> ", text)
    return [_parameters_in(each) for each in found]


def _parameters_in(text: str) -> Way:
    while re.search(_INNERMOST, text):
        text = re.sub(_INNERMOST, "_", text)
    way: Way = []
    kind: int = Parameter.POSITIONAL_OR_KEYWORD
    for part in filter(None, map(str.strip, text.split(","))):
        name = re.split("[:= ]", part)[0]
        if name.startswith("**"):
            way.append((name[2:], Parameter.VAR_KEYWORD, None))
        elif name.startswith("*"):
            way += [(name[1:], Parameter.VAR_POSITIONAL, None)] if name[1:] else []
            kind = Parameter.KEYWORD_ONLY
        elif name != "/":
            way.append((name, kind, NOT_A_LITERAL if "=" in part else None))
    return way
