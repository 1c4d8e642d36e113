"""matrix run"""

from typing import Any

import click

from matrix.cli.options import WithScriptArguments, run_options
from matrix.cli.session import open_session
from matrix.reports import table


@click.command(cls=WithScriptArguments)
@run_options
def run_command(**options: Any) -> int:
    """Run the matrix, print the table, write a run folder.

    A SCENARIO is a catalogue name or glob, a scenario folder, a folder of those, or a bare .py file,
    whose arguments follow `--`. With none, the default set runs.
    """
    with open_session("run", options) as session:
        session.runner.run(session.invocation.cells)
    click.echo(f"{table.render(session.run)}\n\nResults and logs: {session.folder.path}")
    return session.run.exit_code()
