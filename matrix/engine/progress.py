"""What a run says on stderr: one line that is rewritten on a terminal, plain lines in a log."""

import contextlib
import shutil
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from matrix.core import logs
from matrix.core.redaction import Redactor
from matrix.core.text import printable
from matrix.core.verdicts import Verdict
from matrix.store.results import CellResult

_TERMINAL_SECONDS, _LOG_SECONDS = 0.1, 15.0
_MAX_ANNOUNCED = 20
_LONG_CELL_SECONDS = 5.0


@dataclass(eq=False)
class _Running:
    title: str
    since: float
    latest: str = ""


class Console:
    def __init__(self, redactor: Redactor) -> None:
        self._redact, self._terminal = redactor, sys.stderr.isatty() and not logs.is_verbose()
        self._total = self._announced = 0
        self._verdicts: Counter[Verdict] = Counter()
        self._running: list[_Running] = []
        self._began = self._shown = time.monotonic()

    def expect(self, cells: int) -> None:
        self._total += cells

    def say(self, text: str) -> None:
        self.clear()
        _write(printable(self._redact(text)) + "\n")

    @contextlib.contextmanager
    def running(self, title: str) -> Iterator[Callable[[str], None]]:
        """Yields where to tell what the cell is at."""
        self._running.append(cell := _Running(title, time.monotonic()))
        try:
            yield lambda latest: setattr(cell, "latest", latest)
        finally:
            self._running.remove(cell)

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
        lines = [line]
        if self._running and (seconds := now - (oldest := self._running[0]).since) > _LONG_CELL_SECONDS:
            latest = f": {oldest.latest}" if oldest.latest else ""
            lines.append(
                printable(
                    self._redact(f"  {oldest.title}, {seconds // 60:.0f}:{int(seconds % 60):02}{latest}")
                )
            )
        if self._terminal:  # the cursor goes back to where the first line begins
            width = shutil.get_terminal_size().columns - 1
            _write(
                "\r\x1b[J"
                + "\n".join(each.expandtabs()[:width] for each in lines)
                + "\x1b[A" * (len(lines) - 1)
            )
        else:
            _write("".join(f"{each}\n" for each in lines))

    def clear(self) -> None:
        if self._terminal:
            _write("\r\x1b[J")


def _write(text: str) -> None:
    with contextlib.suppress(OSError):  # a closed terminal or a full log must not end the run
        sys.stderr.write(text)
        sys.stderr.flush()
