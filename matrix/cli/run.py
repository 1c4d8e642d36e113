"""matrix run"""

import click

from matrix.cli.options import WithOptions
from matrix.cli.watching import watched
from matrix.reports import table
from matrix.spec.options import Given
from matrix.store.folder import RunFolder
from matrix.workflows.run import run


@click.command(cls=WithOptions)
def run_command(given: Given) -> int:
    """Run the matrix, print the table, write a run folder.

    \b
      matrix run bug.py --error 'Connection closed' --torch 2.7..2.10 --world-size 2

    A SCENARIO is a catalogue name or glob, a scenario folder, a folder of those, or a bare .py file,
    whose arguments follow `--`. Your own job is named by --command, --module or --pytest. With none of
    these, the scenarios tagged founding run.
    """
    with watched("run") as listener:
        folder = run(given, listener)
    return print_results(folder)


def print_results(folder: RunFolder) -> int:
    """Returns the exit code."""
    results = folder.state.as_run()
    click.echo(f"{table.render(results)}\n\nResults and logs: {folder.path}")
    return results.exit_code()
