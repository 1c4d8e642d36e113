"""Counting a run's cells as they end, and telling the listener."""

import contextlib
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from matrix.core.text import clock_time, printable
from matrix.core.verdicts import Verdict
from matrix.store.folder import RunFolder
from matrix.store.results import CellResult

_SECONDS_BETWEEN_REPORTS = 0.1
_MAX_ANNOUNCED = 20
_LONG_CELL_SECONDS, _HINT_AFTER_SECONDS = 5.0, 30.0


@dataclass(frozen=True)
class Progress:
    folder: Path
    seconds: float
    total: int  # cells so far; it grows when a suite names its tests, or a cell runs again
    verdicts: dict[Verdict, int]  # of the finished ones
    seconds_left: float | None  # for that total, at the pace so far
    waiting_for: str | None  # the cell that has run for longest, and its latest line
    message: str | None = None  # news, which is told once

    @property
    def done(self) -> int:
        return sum(self.verdicts.values())


Listener = Callable[[Progress], None]


@dataclass(eq=False)
class _Running:
    title: str
    since: float
    hint: str | None
    latest: str = ""
    begun_at: float = math.inf

    def tell(self, latest: str, has_begun: bool) -> None:
        self.latest = latest
        self.begun_at = min(self.begun_at, time.monotonic()) if has_begun else math.inf


class Tracker:
    def __init__(self, folder: RunFolder, listener: Listener) -> None:
        self._folder, self._listener = folder, listener
        self._total = self._announced = 0
        self._verdicts: Counter[Verdict] = Counter()
        self._running: list[_Running] = []
        self._hints_given: set[str | None] = {None}
        self._began = self._reported = time.monotonic()
        self._first_start: float | None = None  # the downloads before it say nothing of the pace

    def expect(self, cells: int) -> None:
        self._total += cells

    @contextlib.contextmanager
    def running(self, title: str, hint: str | None = None) -> Iterator[Callable[[str, bool], None]]:
        """Yields where to tell what the cell is at, and whether it has begun. If it takes long, hint once."""
        self._running.append(cell := _Running(title, time.monotonic(), hint))
        self._first_start = self._first_start or cell.since
        try:
            yield cell.tell
        finally:
            self._running.remove(cell)

    def finished(self, cell: CellResult) -> None:
        self._verdicts[cell.verdict] += 1
        if (cell.is_surprise or cell.verdict is Verdict.INFRA_ERROR) and self._announced < _MAX_ANNOUNCED:
            self._announced += 1
            self.report(f"! {cell.verdict}: {cell.title}")
        elif time.monotonic() - self._reported >= _SECONDS_BETWEEN_REPORTS:
            self.report()

    def report(self, message: str | None = None) -> None:
        self._reported = now = time.monotonic()
        done, left, waiting_for = self._verdicts.total(), None, None
        due = {each.hint for each in self._running if now - each.begun_at > _HINT_AFTER_SECONDS}
        if message is None and (hints := due - self._hints_given):
            self._hints_given.add(message := hints.pop())
        if done and self._first_start:
            left = (now - self._first_start) * (self._total - done) / done
        if self._running and now - (oldest := self._running[0]).since > _LONG_CELL_SECONDS:
            waiting_for = f"{oldest.title}, {clock_time(now - oldest.since)}: {oldest.latest}".removesuffix(
                ": "
            )
        texts = (text and printable(self._folder.redactor(text)) for text in (waiting_for, message))
        self._listener(
            Progress(self._folder.path, now - self._began, self._total, dict(self._verdicts), left, *texts)
        )
