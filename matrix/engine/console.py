"""What a run says on stderr: one line that is rewritten on a terminal, plain lines in a log."""

import contextlib
import shutil
import sys
import time
from collections import Counter

from matrix import logs
from matrix.redaction import Redactor
from matrix.store.results import CellResult
from matrix.text import printable
from matrix.verdicts import Verdict

_TERMINAL_SECONDS, _LOG_SECONDS = 0.1, 15.0
_MAX_ANNOUNCED = 20


class Console:
    def __init__(self, redactor: Redactor) -> None:
        self._redact, self._terminal = redactor, sys.stderr.isatty() and not logs.is_verbose()
        self._total = self._announced = 0
        self._verdicts: Counter[Verdict] = Counter()
        self._began = self._shown = time.monotonic()

    def expect(self, cells: int) -> None:
        self._total += cells

    def say(self, text: str) -> None:
        self.clear()
        _write(printable(self._redact(text)) + "\n")

    def finished(self, cell: CellResult) -> None:
        self._verdicts[cell.verdict] += 1
        if (cell.is_surprise or cell.verdict is Verdict.INFRA_ERROR) and self._announced < _MAX_ANNOUNCED:
            self._announced += 1
            self.say(f"! {cell.verdict}: {cell.title}")
        self.show()

    def show(self) -> None:
        now = time.monotonic()
        if now - self._shown < (_TERMINAL_SECONDS if self._terminal else _LOG_SECONDS):
            return
        self._shown = now
        counts = "".join(f", {count} {verdict}" for verdict, count in self._verdicts.items())
        line = f"[{now - self._began:3.0f} s] {self._verdicts.total()} of {self._total} cells{counts}"
        _write(f"\r\x1b[K{line[: shutil.get_terminal_size().columns - 1]}" if self._terminal else f"{line}\n")

    def clear(self) -> None:
        if self._terminal:
            _write("\r\x1b[K")


def _write(text: str) -> None:
    with contextlib.suppress(OSError):  # a closed terminal or a full log must not end the run
        sys.stderr.write(text)
        sys.stderr.flush()
