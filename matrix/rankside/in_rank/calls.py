"""Which frames are uses of torch.distributed: a call from outside torch, a collective, or an operator."""

from __future__ import annotations

import dis
import functools
import inspect
import os
from types import CodeType, FrameType
from typing import Any, Iterator

from . import traits

_C10D = "torch.distributed.distributed_c10d"
_API = ("torch.distributed.", "torch.nn.parallel.")
_LAUNCHERS = tuple(f"torch.distributed.{name}" for name in ("elastic", "launch", "run", "argparse_util"))
# Some faults of the distributed code show only together with these.
_BESIDE = {"torch": "compile", "torch.utils.checkpoint": "checkpoint", "torch.serialization": "save"}
_DTENSOR = ("torch.distributed.tensor.", "torch.distributed._tensor.")
# torch's C++ calls these for an operator, so that they seem to be called by the operator's caller.
_DTENSOR_INSIDES = tuple(package + "_" for package in _DTENSOR)
_CALLED_FROM_CPP = ("DeviceMesh", "AsyncCollectiveTensor")
_DYNAMO = "torch._dynamo.symbolic_convert"
_MEANT_DUNDERS = {"__init__", "__call__", "__getitem__", "__getstate__", "__setstate__", "__deepcopy__"}
_STANDARD_LIBRARY = os.path.dirname(os.__file__)
Use = Any  # the keys of `matrix.core.observation.Use`


def is_watched(module: str) -> bool:
    return _is_api(module) or module in _BESIDE or module == _DYNAMO


def use_in(frame: FrameType) -> Use | None:
    code, module = frame.f_code, frame.f_globals["__name__"]
    if module == _DYNAMO:
        return _compiled_call(frame)
    if module.startswith(_DTENSOR) and "op_call" in _parameters(code) and "args" in _parameters(code):
        return _operator(frame.f_locals)
    if not _can_be_meant(code, module):
        return None
    if module == "torch.serialization" and not traits.of_dtensors([frame.f_locals["obj"]])["placements"]:
        return None  # only a pickled DTensor is distributed
    caller = _caller_outside(frame)
    if caller is not None:
        return _call(frame, "call", caller.f_code.co_names)
    is_a_collective = module == _C10D and "group" in _parameters(code) and not code.co_name.startswith("_")
    return _call(frame, "inner", ()) if is_a_collective and traits.moves_data(frame.f_locals) else None


def lines_that_led_to(frame: FrameType) -> Iterator[tuple[str, int]]:
    """The innermost first."""
    compiling = frame.f_locals["parent"] if frame.f_globals["__name__"] == _DYNAMO else None
    while compiling is not None:
        yield compiling.f_code.co_filename, compiling.lineno
        compiling = getattr(compiling, "parent", None)
    caller = frame.f_back
    while caller is not None:
        yield caller.f_code.co_filename, caller.f_lineno
        caller = caller.f_back


def _is_api(module: str) -> bool:
    return f"{module}.".startswith(_API) and not module.startswith(_LAUNCHERS)


def _parameters(code: CodeType) -> tuple[str, ...]:
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


def _can_be_meant(code: CodeType, module: str) -> bool:
    name = code.co_name
    if module in _BESIDE:
        return name == _BESIDE[module]
    if module.startswith(_DTENSOR_INSIDES) and not module.endswith("._api"):
        return False
    is_made_for_a_dataclass = code.co_filename.startswith("<")
    is_inner = code.co_flags & inspect.CO_NESTED and not is_made_for_a_dataclass
    is_a_function = code.co_flags & inspect.CO_OPTIMIZED and name.isidentifier() and not is_inner
    return bool(is_a_function) and (name in _MEANT_DUNDERS or not name.startswith("__"))


def _caller_outside(frame: FrameType) -> FrameType | None:
    """Find the caller outside torch, past decorators, the standard library and old names of the function."""
    passed, caller = [frame.f_code], frame.f_back
    while caller is not None:
        module, code = str(caller.f_globals.get("__name__")), caller.f_code
        if f"{module}.".startswith("torch."):
            is_an_alias = module == frame.f_globals["__name__"] and not frame.f_code.co_name.startswith("_")
            if is_an_alias and _returns_next(code, caller.f_lasti):
                passed = []
            elif not _decorates(caller, passed):
                return None
        elif not _is_plumbing(module, code.co_filename):
            return caller
        elif "importlib" in module:
            return None
        passed.append(code)
        caller = caller.f_back
    return None


def _is_plumbing(module: str, file: str) -> bool:
    in_the_library = file.startswith(_STANDARD_LIBRARY) and "site-packages" not in file
    return in_the_library or file.startswith("<frozen") or module.startswith(("typing_ext", "_matrix_rank"))


def _decorates(caller: FrameType, callees: list[CodeType]) -> bool:
    held = (caller.f_locals.get(name) for name in caller.f_code.co_freevars)
    return any(inspect.isfunction(each) and each.__code__ in callees for each in held)


@functools.lru_cache(None)
def _returns_next(code: CodeType, offset: int) -> bool:
    following = (each.opname for each in dis.get_instructions(code) if each.offset > offset)
    return next(following, None) == "RETURN_VALUE"


def _call(frame: FrameType, kind: str, named_by_caller: tuple[str, ...]) -> Use | None:
    code, arguments = frame.f_code, frame.f_locals
    name, function = code.co_name, frame.f_globals.get(code.co_name)
    first = code.co_varnames[0] if code.co_argcount else None
    if first in ("self", "cls") and first in arguments:
        kind_of_first = arguments[first] if first == "cls" else type(arguments[first])
        classes = [each for each in kind_of_first.__mro__ if _is_api(each.__module__)]
        owner = next((each for each in classes if name in vars(each)), None)
        if owner is not None:
            function = vars(owner)[name]
            is_named = name in _MEANT_DUNDERS or name in named_by_caller
            if isinstance(function, property) or (owner.__name__ in _CALLED_FROM_CPP and not is_named):
                return None
            name = classes[0].__name__ if name == "__init__" else f"{owner.__name__}.{name}"
    given = {each: arguments[each] for each in _parameters(code) if each in arguments}
    return {"kind": kind, "name": name, "module": frame.f_globals["__name__"], **traits.of(given, function)}


def _operator(arguments: dict[str, Any]) -> Use | None:
    """Describe an operator, unless DTensor only tries it out on plain tensors while it plans another."""
    name = str(arguments["op_call"]).rpartition(".")[0]  # without its overload
    found = traits.of_an_operator(arguments["args"])
    return {"kind": "operator", "name": name, **found} if found["placements"] else None


def _compiled_call(frame: FrameType) -> Use | None:
    """Describe a call of a function that torch.compile reads, and never runs."""
    if frame.f_code.co_name != "__init__" or not {"parent", "code"} <= {*_parameters(frame.f_code)}:
        return None
    code, parent = frame.f_locals["code"], frame.f_locals["parent"]
    module = "torch." + code.co_filename.rpartition("/torch/")[2][: -len(".py")].replace("/", ".")
    is_from_outside = not f"{parent.f_globals.get('__name__')}.".startswith("torch.")
    if is_from_outside and _is_api(module) and _can_be_meant(code, module):
        return {"kind": "call", "name": code.co_name, "module": module}
    return None
