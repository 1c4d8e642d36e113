"""Answer each line of JSON, which names something of torch's, with a line of facts about it."""

from __future__ import annotations

import functools
import gc
import glob
import inspect
import json
import os
import re
import symtable
import sys
from types import ModuleType
from typing import Any

from . import deprecations, signatures
from .lookup import Absent, Instance, Member, Unknown, look_up


def serve() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # an import may print
    questions = os.fdopen(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    gc.disable()  # imports make no garbage, and collections take a fifth of their time
    deprecations.listen()
    print(json.dumps(_about_the_build()), file=answers, flush=True)
    for line in questions:
        print(json.dumps(_facts(*json.loads(line))), file=answers, flush=True)
    os._exit(0)  # torch takes long to tear down


def _about_the_build() -> dict[str, Any]:
    import torch

    backends = getattr(torch._C, "_distributed_c10d", None)
    parts = [name for name in dir(backends) if re.fullmatch("ProcessGroup[A-Za-z]+", name)]
    gpus = [name for name in ("cuda", "hip", "xpu") if getattr(torch.version, name, None)]
    return {"version": torch.__version__, "folder": os.path.dirname(torch.__file__), "parts": parts + gpus}


def _facts(module: str, steps: list[str]) -> dict[str, Any]:
    try:
        if steps[-1:] == ["dir()"]:
            value = look_up(module, tuple(steps[:-1])).value
            return {"state": "present", "names": dir(value.of if isinstance(value, Instance) else value)}
        return {"state": "present", **_of(look_up(module, tuple(steps)))}
    except Absent as absent:
        owner = absent.owner
        return {
            "state": "missing",
            "owner_exists": absent.steps_found == len(steps) - 1,
            "is_in_the_stubs": bool(steps) and steps[-1] in _declared_natively(),
            "is_in_the_source": bool(steps) and steps[-1] in _bound_in(owner),
            "refuses_new": isinstance(owner, ModuleType)
            and type(owner).__setattr__ != ModuleType.__setattr__,
        }
    except Unknown as unknown:
        return {"state": "unknown", "why": unknown.why, "needs": unknown.needs}
    except Exception:  # a lazy object may raise anything at a glance
        return {"state": "unknown"}


def _of(member: Member) -> dict[str, Any]:
    value = member.value
    facts: dict[str, Any] = {"deprecated": member.warning or deprecations.of(value)}
    if isinstance(value, ModuleType):
        facts["home"] = value.__name__
    elif isinstance(value, Instance):
        facts["home"] = f"{value.of.__module__}.{value.of.__qualname__}"
    elif callable(value):
        name = getattr(value, "__qualname__", None)
        module = getattr(value, "__module__", None) or "torch"
        facts["home"] = f"{module}.{name}" if isinstance(name, str) else None
        facts["signatures"], facts["is_native"] = signatures.of(value, member.is_bound)
        facts["deprecated_arguments"] = deprecations.of_arguments(value)
        facts["tensors"] = signatures.tensors_taken_by(value)
        facts["file"] = getattr(sys.modules.get(module), "__file__", None)
    if inspect.isclass(value):
        facts["abstract"] = sorted(getattr(value, "__abstractmethods__", ()))
    return facts


@functools.lru_cache(maxsize=None)
def _declared_natively() -> set[str]:
    """The names in the stubs of torch's C++, which are the same for all builds of a release."""
    names: set[str] = set()
    folder = os.path.dirname(str(sys.modules["torch"].__file__))
    for path in glob.glob(os.path.join(glob.escape(folder), "_C", "*.pyi")):
        with open(path, encoding="utf-8") as file:
            names.update(re.findall(r"(?:def|class) (\w+)", file.read()))
    return names


def _bound_in(owner: object) -> set[str]:
    """The names that a module's source binds, under whatever condition."""
    return _bound_by(owner.__name__) if isinstance(owner, ModuleType) else set()


@functools.lru_cache(maxsize=None)
def _bound_by(module: str) -> set[str]:
    try:
        table = symtable.symtable(inspect.getsource(sys.modules[module]), module, "exec")
    except (KeyError, OSError, TypeError):
        return set()
    return {each.get_name() for each in table.get_symbols() if each.is_assigned() or each.is_imported()}
