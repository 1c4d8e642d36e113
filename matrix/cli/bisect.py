"""matrix bisect"""

import click

from matrix.cli.options import WithOptions
from matrix.cli.watching import watched
from matrix.core.errors import ExitCode
from matrix.reports import table
from matrix.reports.bisection import render
from matrix.spec.options import Given
from matrix.workflows.bisect import bisect


@click.command(cls=WithOptions)
def bisect_command(given: Given) -> int:
    """Find the neighbouring releases of --torch between which one SCENARIO changes verdict.

    \b
      matrix bisect bug.py --error 'Connection closed' --torch 2.5..2.13 --world-size 2
    """
    with watched("bisect") as listener:
        bisection, folder = bisect(given, listener)
    run = folder.state.as_run()
    shown = table.grid(run) if bisection.answered else table.render(run)
    click.echo(f"{shown}\n\n{render(bisection)}\n\nResults and logs: {folder.path}")
    return ExitCode.OK if bisection.answered else ExitCode.INCOMPLETE
