"""What a process prints of its work: a line for each step, and the tracebacks of errors that it caught."""

from __future__ import annotations

import re
import sys
import threading
from typing import Any

from . import exceptions, taps
from .imports import after_import
from .probes import work

_TRACEBACK = "Traceback (most recent call last)"
_LAST_ERROR = re.compile(r".*^([\w.]*(?:Error|Exception)): ?([^\n]*)", re.M | re.S)
_NUMBER = re.compile(r"\s*[-+]?(?:\d[\d.,:]*(?:e[-+]?\d+)?|\bnan\b|\binf\b)\s*")
_NAMES_A_STEP = re.compile(r"\b(?:step|iter|iteration|epoch|batch|loss)\W{0,4}\d", re.I)
_LONGEST_LINE, _LONGEST_TEXT, _MOST_FORMS = 200, 32_000, 1000


def start() -> None:
    # Libraries warn on standard error, and which of them do so differs between releases.
    for stream, any_line in ((sys.stdout, True), (sys.stderr, False)):
        if stream is not None:
            taps.tap_stream(stream, _Lines(any_line).take)
    after_import({"logging": _watch_logging})


def _watch_logging(logging: Any) -> None:
    """Hear of the tracebacks that it logs, which may go to a file alone."""
    taps.tap(logging.Formatter, "formatException", _logging_a_traceback)


def _logging_a_traceback(call: taps.Call) -> None:
    record = call.caller and call.caller.f_locals.get("record")
    error = getattr(record, "exc_info", (None, None))[1]
    if isinstance(error, Exception):
        exceptions.report_logged(error)


class _Lines:
    """A step is a line that comes again and again, with other numbers in it."""

    def __init__(self, any_line: bool) -> None:
        self._any_line, self._unfinished = any_line, ""
        self._first_of_form: dict[str, str | None] = {}

    def take(self, text: str) -> None:
        if _TRACEBACK in text:
            _report_traceback(text)
        if len(text) > _LONGEST_TEXT:
            return
        *lines, rest = (self._unfinished + text).split("\n")
        self._unfinished = rest.rpartition("\r")[2][:_LONGEST_LINE]
        for whole in lines:
            line = whole.rstrip().rpartition("\r")[2][:_LONGEST_LINE]
            is_the_jobs = self._any_line and not threading.current_thread().daemon  # and not a monitor's
            if _NAMES_A_STEP.search(line) or (is_the_jobs and not line.startswith(" ")):
                self._take_line(line)

    def _take_line(self, line: str) -> None:
        form, seen = _NUMBER.sub("#", line), self._first_of_form
        if form not in seen:
            if len(seen) == _MOST_FORMS:
                seen.clear()
            seen[form] = line
        elif seen[form] != line:
            work.count(work.PRINTED_STEPS, 1 if seen[form] is None else 2)
            seen[form] = None


def _report_traceback(text: str) -> None:
    error = sys.exc_info()[1]
    if isinstance(error, Exception):
        exceptions.report_logged(error)
    elif error is None:  # it was kept as text, or is another process's
        found = _LAST_ERROR.match(text[-_LONGEST_TEXT:])
        if found:
            exceptions.report_logged_text(found[1], found[2], text)
