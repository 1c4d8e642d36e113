"""Follow a name from a module of torch's, through attributes and the instances that calls return."""

from __future__ import annotations

import dis
import functools
import importlib
import inspect
import os
import pathlib
import re
import sys
from types import ModuleType
from typing import Any, NamedTuple

from . import deprecations
from .signatures import schemas_of

CALL = "()"  # the step from a class to an instance, or from a function to its result
_SETTING_BY_NAME = {"setattr", "__setattr__", "__dict__", "register_buffer", "register_parameter"}


class Instance(NamedTuple):
    of: type


class Member(NamedTuple):
    value: Any
    is_bound: bool = False  # a call of it passes an instance first
    warning: str | None = None  # that asking for it gave


_SOMETHING = Member(None)  # an instance has it, and we cannot tell what it is


class Absent(Exception):
    def __init__(self, steps_found: int, owner: Any = None) -> None:
        self.steps_found, self.owner = steps_found, owner


class Unknown(Exception):
    def __init__(self, why: str | None = None, needs: str | None = None) -> None:
        self.why, self.needs = why, needs


def look_up(module: str, steps: tuple[str, ...]) -> Member:
    imported = _imported(module)
    if isinstance(imported, Unknown):
        raise Unknown(imported.why, imported.needs)
    if imported is None:
        raise Absent(-1)
    member = Member(imported)
    for number, step in enumerate(steps):
        if member is _SOMETHING:
            raise Unknown
        owner = member.value
        found = _result_of(owner) if step == CALL else _attribute(owner, step)
        if found is None:
            raise Absent(number, owner)
        member = found
    return member


@functools.lru_cache(maxsize=None)
def _imported(name: str) -> ModuleType | Unknown | None:
    """None: torch has no such module. One that lacks a package of somebody else's may be there, or not."""
    if "__main__" in name.split("."):
        return Unknown()
    try:
        return importlib.import_module(name)
    except ImportError as error:
        cause = error.__cause__ or error.__context__ or error  # some say in their own words what they lack
        lacking = getattr(cause, "name", None) or error.name or ""
        if f"{name}.".startswith(f"{error.name}."):
            return None
        top = lacking.partition(".")[0]
        return Unknown(f"{name} cannot be imported", None if top in ("torch", "") else top)
    except BaseException:
        return Unknown(f"{name} cannot be imported")


def _attribute(owner: Any, name: str) -> Member | None:
    if isinstance(owner, Instance):
        return _of_an_instance(owner.of, name)
    if owner is None:  # as `group.WORLD` is until there is a group
        raise Unknown
    with deprecations.overheard() as warnings:
        try:
            return Member(getattr(owner, name), False, next(iter(warnings), None))
        except AttributeError:
            pass
    if not (isinstance(owner, ModuleType) and hasattr(owner, "__path__")):
        return None
    module = _imported(f"{owner.__name__}.{name}")
    if isinstance(module, Unknown):
        raise Unknown(module.why, module.needs)
    return Member(module) if module else None


def _of_an_instance(cls: type, name: str) -> Member | None:
    holder = next((each for each in cls.__mro__ if name in vars(each)), None)
    if holder is None:
        if any(name in _set_by(each) for each in cls.__mro__):
            return _SOMETHING
        file = getattr(sys.modules.get(cls.__module__), "__file__", None)
        if file and name in _set_from_outside(os.path.dirname(file)):
            raise Unknown
        return None
    stored = vars(holder)[name]
    if isinstance(stored, property):
        return Member(None, False, deprecations.of(stored.fget))
    if inspect.isclass(stored) or isinstance(stored, (staticmethod, classmethod)):
        return Member(getattr(cls, name))
    is_a_method = inspect.isroutine(stored) and callable(getattr(cls, name))
    return Member(getattr(cls, name), True) if is_a_method else _SOMETHING


@functools.lru_cache(maxsize=None)
def _set_by(cls: type) -> set[str]:
    """The attributes that a class declares, or that its methods assign."""
    names = set(getattr(cls, "__annotations__", ()))
    for value in list(vars(cls).values()):
        code = inspect.isfunction(value) and getattr(inspect.unwrap(value), "__code__", None)
        if code:
            names.update(each.argval for each in dis.get_instructions(code) if each.opname == "STORE_ATTR")
            if _SETTING_BY_NAME.intersection(code.co_names):
                names.update(each for each in code.co_consts if isinstance(each, str))
    return names


@functools.lru_cache(maxsize=None)
def _set_from_outside(folder: str) -> set[str]:
    """The attributes that the code beside a class assigns to some object, as FSDP's does to its state."""
    texts = (file.read_text(encoding="utf-8") for file in pathlib.Path(folder).glob("*.py"))
    return {name for text in texts for name in re.findall(r"\n +(?!self\.)\w+\.(\w+)(?::.+)? = ", text)}


def _result_of(value: Any) -> Member:
    if inspect.isclass(value):
        return Member(Instance(value))
    if {tuple(str(each.type) for each in schema.returns) for schema in schemas_of(value)} == {("Tensor",)}:
        return Member(Instance(sys.modules["torch"].Tensor))
    returned = getattr(value, "__annotations__", {}).get("return") if inspect.isroutine(value) else None
    if isinstance(returned, str):
        returned = getattr(inspect.unwrap(value), "__globals__", {}).get(returned)
    if inspect.isclass(returned) and returned.__module__.partition(".")[0] == "torch":
        return Member(Instance(returned))
    raise Unknown
