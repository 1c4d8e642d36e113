"""Hear of each call of a function, in a way that torch.compile neither minds nor compiles."""

from __future__ import annotations

import _thread
import contextlib
import functools
import sys
from types import CodeType, FrameType
from typing import Any, Callable, NamedTuple

from .imports import after_import

_codes: list[CodeType] = []
threads_aside: list[int] = []  # those in which a listener is at work


class Call(NamedTuple):
    caller: FrameType | None  # None: torch.compile is reading the call, and its runs will not be heard
    in_compiled_code: bool
    arguments: tuple[Any, ...] = ()  # those given by position


def install() -> None:
    after_import({"torch._dynamo.eval_frame": _keep_from_compiling})


def tap(owner: Any, name: str, listener: Callable[[Call], None]) -> bool:
    """Whether this release has that function."""
    original = getattr(owner, name, None)
    if original is not None:
        setattr(owner, name, functools.wraps(original)(before(original, listener)))
    return original is not None


def listen(owner: Any, name: str, listener: Callable[..., None]) -> None:
    """Pass the arguments of each call to the listener first. For functions that torch.compile never meets."""
    original = getattr(owner, name, None)
    if original is None:
        return

    @functools.wraps(original)
    def heard(*args: Any, **kwargs: Any) -> Any:
        with contextlib.suppress(Exception):  # what we misread must still run
            listener(*args, **kwargs)
        return original(*args, **kwargs)

    setattr(owner, name, heard)


def after(owner: Any, name: str, listener: Callable[..., None]) -> None:
    """Pass the arguments to the listener once a call has returned. For patches: it adds a frame."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def heard(*args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        aside(lambda _: listener(*args, **kwargs))
        return result

    setattr(owner, name, heard)


def tap_stream(stream: Any, listener: Callable[[str], None]) -> None:
    """Hear of each text that is written to a stream."""
    original, run_aside = stream.write, aside  # at its end, the interpreter empties our modules

    @uncompiled
    def write(text: str) -> int:
        written: int = original(text)
        run_aside(lambda _: listener(text))
        return written

    stream.write = write


def before(function: Callable[..., Any], listener: Callable[[Call], None]) -> Callable[..., Any]:
    @uncompiled
    def tapped(*args: Any, **kwargs: Any) -> Any:
        tell()
        return function(*args, **kwargs)

    @uncompiled
    def tell() -> bool:
        frame = sys._getframe(1)
        caller, arguments = (frame.f_back, frame.f_locals["args"]) if frame.f_code is code else (None, ())
        aside(lambda in_compiled_code: listener(Call(caller, in_compiled_code, arguments)))
        return True

    # torch.compile calls such a function once as it reads, and leaves it out of the graph and the guards.
    tell._dynamo_marked_constant = True  # type: ignore[attr-defined]
    code = tapped.__code__
    return tapped


def uncompiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Keep it from torch.compile, which after a graph break would take up each function of ours."""
    if function.__code__ not in _codes:
        _codes.append(function.__code__)
        _keep_from_compiling(sys.modules.get("torch._dynamo.eval_frame"))
    return function


def _keep_from_compiling(eval_frame: Any) -> None:
    skip = getattr(eval_frame, "skip_code", None)
    for code in _codes if skip else ():
        skip(code)  # type: ignore[misc]


@uncompiled
def aside(work: Callable[[bool], None]) -> None:
    """Run it with the compiler off, and tell it whether that was on. No error of ours may reach the job."""
    try:
        native = getattr(getattr(sys.modules.get("torch._C"), "_dynamo", None), "eval_frame", None)
        compiler = native and native.set_eval_frame(None)
        try:
            threads_aside.append(_thread.get_ident())
            work(compiler is not None)
        finally:
            threads_aside.remove(_thread.get_ident())
            if native:
                native.set_eval_frame(compiler)
    except Exception:
        pass
