"""What a process uses of torch.distributed, and from which of the user's lines.

It traces calls and replaces nothing, so the script meets torch as it is. But tracing is slow, which is why it
is on only in a run that decides no verdict.
"""

from __future__ import annotations

import json
import os
import sys
import threading
from functools import partial
from types import FrameType
from typing import Any

from .. import calls, source, taps
from . import Context


class _Recorder:
    def __init__(self, context: Context) -> None:
        self._folders = tuple(context.own_code)
        self._path, self._by_check = os.environ["MATRIX_RESULTS"], context.settings.get("by_check")
        self._written: set[str] = set()
        self._size = 0
        self._is_watched: dict[Any, bool] = {}
        self.trace = self._trace  # one object, by which to know that it is still in place

    def _trace(self, frame: FrameType, event: str, argument: Any) -> None:
        if self._is_watched.get(frame.f_globals.get("__name__")) is not False:
            taps.aside(partial(self._note, frame))

    def _note(self, frame: FrameType, in_compiled_code: bool) -> None:
        module = frame.f_globals.get("__name__")
        try:
            if module not in self._is_watched:
                self._is_watched[module] = calls.is_watched(str(module))
            use = self._is_watched[module] and calls.use_in(frame)
            if use:
                self.write({"matrix_use": {**use, "at": self._users_line(frame)}})
        except Exception as error:
            self.write({"matrix_gap": f"recording failed: {error!r}"})

    def _users_line(self, frame: FrameType) -> str | None:
        for file, line in calls.lines_that_led_to(frame):
            own = source.within(file, self._folders)
            if own:
                return f"{own}:{line}"
        return None

    def write(self, line: dict[str, Any]) -> None:
        """Write a new line at once, since the call may never return."""
        if self._by_check and os.path.getsize(self._path) != self._size:  # another check has begun
            self._written.clear()
        text = json.dumps(line)
        if text not in self._written:
            self._written.add(text)
            with open(self._path, "ab", buffering=0) as file:
                file.write(text.encode() + b"\n")
                self._size = file.tell()


_recorder: _Recorder


def start(context: Context) -> None:
    global _recorder
    _recorder = _Recorder(context)
    threading.settrace(_recorder.trace)
    sys.settrace(_recorder.trace)


def group_joined() -> None:
    """Keep the backward pass in this thread. On a GPU torch would use its own, which are not traced."""
    getattr(sys.modules["torch"].autograd, "set_multithreading_enabled", bool)(False)


def finish() -> None:
    if sys.gettrace() is not _recorder.trace:
        _recorder.write({"matrix_gap": "it has a trace function of its own, as under coverage or a debugger"})
