"""matrix bisect"""

from typing import Any

import click

from matrix.cli.invocation import Invocation
from matrix.cli.options import WithScriptArguments, run_options
from matrix.cli.session import open_session
from matrix.engine.bisect import Bisector
from matrix.errors import ExitCode, InputError
from matrix.reports import note, table
from matrix.store import folder as folders


@click.command(cls=WithScriptArguments)
@click.option("--exhaustive", is_flag=True, help="Try every release.")
@run_options
def bisect_command(**options: Any) -> int:
    """Find the neighbouring releases of --torch between which one SCENARIO changes verdict."""
    with open_session("bisect", options | {"no_variants": True}, _check) as session:
        invocation = session.invocation
        bisection = Bisector(session.runner, invocation.cells).search(
            bool(invocation.options.get("exhaustive"))
        )
    folders.write_whole(session.folder.path / folders.BISECTION, bisection.model_dump_json(indent=1) + "\n")
    run = session.run
    shown = table.grid(run) if bisection.answered else table.render(run)
    click.echo(f"{shown}\n\n{note.render_bisection(bisection)}\n\nResults and logs: {session.folder.path}")
    return ExitCode.OK if bisection.answered else ExitCode.INCOMPLETE


def _check(invocation: Invocation) -> None:
    if not invocation.config.scenarios or len(invocation.scenarios) != 1:
        raise InputError("bisect takes exactly one scenario, one variant (name/variant) or one .py file")
    if not invocation.config.torch or len(invocation.torches) < 2:
        raise InputError("bisect needs two or more releases in --torch, such as 2.5..2.13")
