"""Whose code a frame runs, and so whether a call from it is the job's or torch's own business."""

from __future__ import annotations

import functools
import inspect
from enum import Enum
from types import CodeType, FrameType, FunctionType
from typing import Any, NamedTuple

from .. import source

_WAYS_TO_A_TENSOR_FUNCTION = (
    "torch.nn.functional",
    "torch.functional",
    "torch._tensor",
    "torch._jit_internal",
    "torch._ops",
    "torch.overrides",
    "torch.utils._device",
)
_MODULE, _CALLS_A_MODULE = "torch.nn.modules.module", "_call_impl"


class Code(Enum):
    JOB = "the user's, or a library's"
    LAYER = "that of torch's layers, whose calls are much the same in every release"
    TORCH = "the rest of torch's, which each release arranges otherwise"
    PASSAGE = "it only passes a call on"
    TO_A_MODULE = "it passes a call on to a module's `forward`, and runs its hooks"


class Site(NamedTuple):
    at: str | None
    library: str | None
    is_the_jobs: bool
    caller: str  # the function's name
    module: Any  # the innermost that is being called
    model: Any  # and the outermost


def code_of(frame: FrameType) -> Code:
    return _code_of(frame.f_code, frame.f_code.co_filename, str(frame.f_globals.get("__name__")))


@functools.lru_cache(None)
def _code_of(code: CodeType, file: str, module: str) -> Code:
    if not f"{module}.".startswith("torch."):
        if file.startswith("<eval_with_key"):  # a graph of torch.fx
            return Code.TORCH
        is_a_passage = source.is_ours(file) or source.is_standard(file) or module == "typing_extensions"
        return Code.PASSAGE if is_a_passage and module != "__main__" else Code.JOB
    if module == _MODULE and code.co_name in (_CALLS_A_MODULE, "_wrapped_call_impl", "inner"):
        return Code.TO_A_MODULE
    is_a_decorator = code.co_flags & inspect.CO_NESTED and code.co_flags & inspect.CO_VARARGS
    if is_a_decorator or module in _WAYS_TO_A_TENSOR_FUNCTION:
        return Code.PASSAGE
    return Code.LAYER if module.startswith("torch.nn.modules.") else Code.TORCH


def caller_of(frame: FrameType | None) -> Code:
    """Say whose code made a call, from the frame in which it was made."""
    while frame is not None and code_of(frame) is Code.PASSAGE:
        frame = frame.f_back
    return Code.TORCH if frame is None else code_of(frame)


def begins_a_span(frame: FrameType) -> bool:
    """Whether the job or a layer calls that function of torch's, or it is a module's `forward`."""
    own = code_of(frame)
    if own not in (Code.LAYER, Code.TORCH) or not frame.f_code.co_flags & inspect.CO_OPTIMIZED:  # an import
        return False
    caller = caller_of(frame.f_back)
    if caller is Code.TO_A_MODULE:
        return frame.f_code.co_name == "forward"
    return caller is Code.JOB or (caller is Code.LAYER and own is Code.TORCH)


def as_called(function: Any, frame: FrameType) -> Any:
    """Return the function of torch's that has handed its call to a mode.

    torch hands over whatever now has that name, so a wrapper that the job put there would run twice.
    """
    is_torchs = str(getattr(function, "__globals__", {}).get("__name__", "torch.")).startswith("torch.")
    if is_torchs or frame.f_code.co_name != "handle_torch_function" or frame.f_back is None:
        return function
    code, names = frame.f_back.f_code, frame.f_back.f_globals
    if not names["__name__"].startswith("torch.") or code.co_freevars:
        return function
    return FunctionType(code, names)  # it needs no defaults, since it has passed on all its arguments


def site_of(frame: FrameType | None, own_folders: tuple[str, ...]) -> Site:
    at = library = caller = module = model = None
    is_the_jobs = caller_of(frame) is Code.JOB
    while frame is not None:
        code, kind = frame.f_code, code_of(frame)
        if kind is Code.JOB and at is None:
            caller, own = caller or code.co_name, source.within(code.co_filename, own_folders)
            if own:
                at = f"{own}:{frame.f_lineno}"
            elif library is None:
                depth = str(frame.f_globals.get("__package__") or "").count(".") + 2
                library = f"{'/'.join(code.co_filename.split('/')[-depth:])}:{frame.f_lineno}"
        elif kind is Code.TO_A_MODULE and code.co_name == _CALLS_A_MODULE:
            model = frame.f_locals["self"]
            module = model if module is None else module
        frame = frame.f_back
    return Site(at, library, is_the_jobs, caller or "", module, model)
