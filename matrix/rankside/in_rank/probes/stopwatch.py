"""For how long a timed process has worked: since it joined its group, and without its imports.

torch imports much of itself at first use, which takes seconds and differs between releases.
"""

from __future__ import annotations

import _thread
import sys
import time
from types import FrameType

from . import Context


class _Stopwatch:
    """On sys.meta_path, where it finds nothing and only hears of each import's beginning."""

    def __init__(self) -> None:
        self.has_joined = False
        self.reset()

    def reset(self) -> None:
        self.began = self._last_import = time.monotonic()
        self._thread, self._depth = _thread.get_ident(), _imports_under_way()

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if _thread.get_ident() == self._thread:
            now = time.monotonic()
            if _imports_under_way() > self._depth + 1:  # so the time since the last was an outer import's
                self.began += now - self._last_import
            self._last_import = now


_stopwatch: _Stopwatch | None = None


def start(context: Context) -> None:
    global _stopwatch
    _stopwatch = _Stopwatch()
    sys.meta_path.insert(0, _stopwatch)


def group_joined() -> None:
    if _stopwatch is not None and not _stopwatch.has_joined:
        _stopwatch.has_joined = True
        _stopwatch.reset()


def seconds() -> float | None:
    return None if _stopwatch is None else time.monotonic() - _stopwatch.began


def _imports_under_way() -> int:
    frame: FrameType | None = sys._getframe()
    count = 0
    while frame is not None:
        count += frame.f_code.co_name == "_find_and_load"
        frame = frame.f_back
    return count
