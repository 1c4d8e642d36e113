"""What the terminal shows while a workflow runs, and when it is stopped."""

import contextlib
import shlex
from collections.abc import Iterator
from pathlib import Path

import click

from matrix.core.errors import InfraError, InputError, RunFolderError
from matrix.core.text import printable
from matrix.engine.progress import Listener, Progress
from matrix.reports import progress, table
from matrix.store.folder import load_run


@contextlib.contextmanager
def watched(command: str) -> Iterator[Listener]:
    folder: Path | None = None

    def listener(latest: Progress) -> None:
        nonlocal folder
        folder = latest.folder
        show(latest)

    try:
        with progress.shown() as show:
            yield listener
    except (KeyboardInterrupt, InfraError, RunFolderError):
        if folder:
            with contextlib.suppress(OSError, InputError):
                run = load_run(folder)
                if any(cell.attempts for cell in run.cells):
                    click.echo(table.render(run))
            with contextlib.suppress(OSError):
                again = f"matrix {command} --resume --out {shlex.quote(str(folder))}"
                click.echo(printable(f"Stopped. To go on: {again}"), err=True)
        raise
