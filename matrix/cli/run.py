"""matrix run"""

from typing import Any

import click

from matrix.cli.options import WithScriptArguments, run_options
from matrix.spec.options import Options
from matrix.workflows.run import Task, execute


@click.command(cls=WithScriptArguments)
@run_options
def run_command(**options: Any) -> int:
    """Run the matrix, print the table, write a run folder.

    A SCENARIO is a catalogue name or glob, a scenario folder, a folder of those, or a bare .py file,
    whose arguments follow `--`. Your own job is named by --command, --module or --pytest. With none of
    these, the default set runs.
    """
    return execute(Task(), Options(**options))
