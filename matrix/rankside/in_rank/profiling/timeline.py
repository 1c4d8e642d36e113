"""Where in the job a thread was at each moment.

The profiler's own stacks cost an event for every Python call, and lack the line of `a @ b`. So only the
user's lines and the modules' forward passes are traced.
"""

from __future__ import annotations

import bisect
import sys
import time
from types import FrameType
from typing import Any, Iterator, NamedTuple, Sequence

from .. import source, taps

_MOST_MARKS = 500_000
_WRAPPERS = ("module", "_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module")


class Spot(NamedTuple):
    file: str | None = None  # the user's
    line: int = 0
    module: int | None = None  # its id
    package: str | None = None  # whose Python code that line has called


class OwnFiles(dict):  # type: ignore[type-arg]
    """For each file, its path within the project, or None if it is not the user's."""

    def __init__(self, folders: Sequence[str]) -> None:
        self._folders = tuple(folders)

    def __missing__(self, file: str) -> str | None:
        self[file] = name = source.within(file, self._folders) if source.is_users(file) else None
        return name

    def at(self, file: str | None, line: int | None) -> str | None:
        return f"{self[file]}:{line}" if file and self[file] else None


class Timeline:
    def __init__(self, files: OwnFiles) -> None:
        self._files, self._open = files, [Spot()]
        self._times, self._spots = [0], [Spot()]
        self._modules: dict[int, Any] = {}  # outermost first
        self._is_on = False

    def start(self) -> None:
        if sys.gettrace() is not None:  # the job's debugger or coverage keeps its place
            return
        for method in (self._called, self._within, self._entered, self._mark, OwnFiles.__missing__):
            taps.uncompiled(method)
        for frame in source.stack(sys._getframe()):
            if self._files[frame.f_code.co_filename]:
                frame.f_trace = self._called(frame, "call", None)
        self._is_on = True
        sys.settrace(self._called)

    def stop(self) -> None:
        if self._is_on:
            self._is_on = False
            sys.settrace(None)
            self._mark(Spot())

    @property
    def is_full(self) -> bool:
        return len(self._times) >= _MOST_MARKS

    def spot_at(self, moment: int) -> Spot:
        return self._spots[bisect.bisect_right(self._times, moment) - 1]

    def between(self, start: int, end: int) -> Iterator[tuple[Spot, int]]:
        """Yield each spot in that time, with its nanoseconds."""
        at = bisect.bisect_right(self._times, start)
        while start < end:
            until = min(end, self._times[at]) if at < len(self._times) else end
            yield self._spots[at - 1], until - start
            start, at = until, at + 1

    def module_names(self) -> dict[int | None, str]:
        """As in the model, without what DDP, FSDP and torch.compile put in between."""
        names: dict[int | None, str] = {}
        for outer in self._modules.values():
            for name, module in () if id(outer) in names else outer.named_modules():
                parts = [part for part in name.split(".") if part not in _WRAPPERS]
                names.setdefault(id(module), ".".join(parts))
        return names

    def _called(self, frame: FrameType, event: str, argument: Any) -> Any:
        code, caller = frame.f_code, frame.f_back
        is_own = self._files[code.co_filename]
        if not (is_own or code.co_name == "forward" or (caller and self._files[caller.f_code.co_filename])):
            return None
        frame.f_trace_lines = bool(is_own)
        # With the compiler off, which would take up whatever this calls.
        depth = len(self._open)
        taps.aside(lambda _: self._entered(frame))
        return self._within if len(self._open) > depth else None

    def _entered(self, frame: FrameType) -> None:
        code, spot = frame.f_code, self._open[-1]
        if self._files[code.co_filename]:
            spot = Spot(code.co_filename, frame.f_lineno, spot.module)
        elif not source.is_ours(code.co_filename):
            spot = spot._replace(package=str(frame.f_globals.get("__name__")).partition(".")[0])
        if code.co_name == "forward":
            module = frame.f_locals.get(code.co_varnames[0]) if code.co_argcount else None
            if isinstance(module, sys.modules["torch"].nn.Module):
                self._modules.setdefault(id(module), module)
                spot = spot._replace(module=id(module))
        self._open.append(spot)
        self._mark(spot)

    def _within(self, frame: FrameType, event: str, argument: Any) -> Any:
        if not self._is_on:
            return None
        if event == "line":
            self._open[-1] = tuple.__new__(
                Spot, (frame.f_code.co_filename, frame.f_lineno, self._open[-1][2], None)
            )
        elif event == "return" and len(self._open) > 1:
            self._open.pop()
        self._mark(self._open[-1])
        return self._within

    def _mark(self, spot: Spot) -> None:
        if len(self._times) < _MOST_MARKS:  # the last says that nothing more is known
            self._times.append(time.time_ns())
            self._spots.append(spot if len(self._times) < _MOST_MARKS else Spot())
