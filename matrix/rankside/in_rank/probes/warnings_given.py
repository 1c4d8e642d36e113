"""Note each warning that the job's filters let through, and the lines that led to it.

Python makes a `WarningMessage` of such a warning, from C++ too, and we listen to that. By then it has applied
the stack level, the filters and the registry, and we are gone before anything shows or records the warning.
A warning that a filter ignores goes unheard: that would take a filter of ours, or replacing `warnings.warn`,
which torch.compile knows by its identity.
"""

from __future__ import annotations

import _thread
import functools
import os
import re
import sys
import warnings
from typing import Any, NamedTuple

from ...warning_lines import FULL, MORE, SUFFIX, Warned
from .. import installed, source, taps
from . import Context, guarded

_LONGEST_MESSAGE, _MOST_TEXTS_OF_A_LINE, _MOST_BYTES = 2000, 20, 1 << 19
_NUMBERS = re.compile(rb"0x[0-9a-f]+|\d+")
_ONLY_PASS_IT_ON = ("torch", "typing-extensions")  # the second has the decorator `deprecated`


class _Line(NamedTuple):
    at: str
    package: str  # empty: the user's own code


class _Notes:
    def __init__(self, context: Context) -> None:
        self._own_code = tuple(context.own_code)
        self._path = os.path.join(context.folder, f"given{SUFFIX}")
        self._texts: dict[tuple[str, str, int], set[bytes]] = {}
        self._is_full = False
        open(self._path, "ab").close()  # an empty file says that there was no warning

    def take(self, warning: Any) -> None:
        if self._is_full:
            return
        category = warning.category.__name__
        texts = self._texts.setdefault((category, warning.filename, warning.lineno), set())
        if len(texts) > _MOST_TEXTS_OF_A_LINE:
            return
        message = _shortened(str(warning.message))
        text = _NUMBERS.sub(b"", message.encode(errors="replace"))
        if text not in texts:
            texts.add(text)
            message = message if len(texts) <= _MOST_TEXTS_OF_A_LINE else MORE
            self._write(Warned(category, *self._lines_of(warning), message))

    def _lines_of(self, warning: Any) -> tuple[str, str, str]:
        """Find the line that called torch or warned, its package, and the user's line that led there."""
        stack = [(frame.f_code.co_filename, frame.f_lineno) for frame in source.stack(sys._getframe(1))]
        lines = filter(None, (self._line(*each) for each in reversed(stack)))
        callers = [each for each in lines if each.package not in _ONLY_PASS_IT_ON]
        named = self._line(warning.filename, warning.lineno)
        line = callers[0] if callers else named or _Line(f"{warning.filename}:{warning.lineno}", "python")
        if named and named.package not in _ONLY_PASS_IT_ON and bool(named.package) == bool(line.package):
            line = named  # its stack level leads past a helper that only warns
        own = (each.at for each in callers if line.package and not each.package)
        return line.at, line.package, next(own, "")

    def _line(self, filename: str, number: int) -> _Line | None:
        if source.is_ours(filename) or source.is_standard(filename):
            return None
        own = os.path.isfile(filename) and source.within(filename, self._own_code)
        found = ("", own) if own else installed.package_of(filename)
        return _Line(f"{found[1]}:{number}", found[0]) if found else None

    def _write(self, warned: Warned) -> None:
        """Write at once, since the process may crash. Another rank or worker may have noted the same."""
        with open(self._path, "a+b", buffering=0) as file:
            file.seek(0)
            noted = file.read()
            self._is_full = len(noted) >= _MOST_BYTES
            warned = FULL if self._is_full else warned
            line, place = warned.as_line(), warned._replace(message="").as_line()[:-1]
            alike = (each for each in noted.splitlines(keepends=True) if each.startswith(place))
            if _NUMBERS.sub(b"", line) not in (_NUMBERS.sub(b"", each) for each in alike):
                file.write(line)


def _shortened(message: str) -> str:
    """Cut between words, since half a secret would not be masked."""
    if len(message) <= _LONGEST_MESSAGE:
        return message
    return " ".join([*message[:_LONGEST_MESSAGE].rsplit(None, 1)[:-1], "..."])


def start(context: Context) -> None:
    take, original = guarded(context, _Notes(context).take), warnings.WarningMessage.__init__
    # At its end, the interpreter empties our modules.
    aside, threads_aside, this_thread = taps.aside, taps.threads_aside, _thread.get_ident

    @functools.wraps(original)
    @taps.uncompiled
    def heard(self: Any, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        if this_thread() not in threads_aside:  # else another probe has provoked it
            aside(lambda _: take(self))

    warnings.WarningMessage.__init__ = heard  # type: ignore[method-assign]
