"""A run's progress on standard error: a bar on a terminal, and a plain line now and then in a log."""

import contextlib
import sys
from collections.abc import Iterator

from matrix.core import logs
from matrix.core.text import clock_time
from matrix.engine.progress import Listener, Progress

_SECONDS_BETWEEN_LINES = 15.0


@contextlib.contextmanager
def shown() -> Iterator[Listener]:
    with _bar() if sys.stderr.isatty() and not logs.is_verbose() else _lines() as show:

        def listener(progress: Progress) -> None:
            with contextlib.suppress(OSError):  # a closed terminal or a full log must not end the run
                show(progress)

        yield listener


@contextlib.contextmanager
def _lines() -> Iterator[Listener]:
    last = 0.0

    def show(progress: Progress) -> None:
        nonlocal last
        if progress.message:
            print(progress.message, file=sys.stderr, flush=True)
        elif progress.seconds - last >= _SECONDS_BETWEEN_LINES:
            last, waiting = progress.seconds, f"\n  {progress.waiting_for}" if progress.waiting_for else ""
            print(f"[{progress.seconds:3.0f} s] {_counts(progress)}{waiting}", file=sys.stderr, flush=True)

    yield show


@contextlib.contextmanager
def _bar() -> Iterator[Listener]:
    from rich.console import Console, Group  # slow to import, and a log has no use for it
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Column, Table
    from rich.text import Text

    live = Live(console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False)

    def show(progress: Progress) -> None:
        if progress.message:
            live.console.print(Text(progress.message), soft_wrap=True)
        if progress.total:
            row = Table.grid(Column(no_wrap=True), Column(), Column(no_wrap=True), padding=(0, 1))
            bar = ProgressBar(progress.total, progress.done, width=20)
            row.add_row(clock_time(progress.seconds), bar, Text(_counts(progress)))
            waiting = Text(f"  {progress.waiting_for or ''}", no_wrap=True, overflow="ellipsis")
            live.update(Group(row, waiting), refresh=True)

    live.start()
    try:
        yield show
    finally:
        with contextlib.suppress(OSError):
            live.stop()


def _counts(progress: Progress) -> str:
    left = f", about {clock_time(progress.seconds_left)} left" if progress.seconds_left else ""
    verdicts = "".join(f", {count} {verdict}" for verdict, count in progress.verdicts.items())
    return f"{progress.done} of {progress.total} cells{left}{verdicts}"
