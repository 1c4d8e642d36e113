"""matrix scan"""

import json

import click

from matrix.cli.catalogue import format_option
from matrix.cli.options import WithOptions
from matrix.core.errors import ExitCode
from matrix.core.text import printable
from matrix.reports import ahead
from matrix.spec.options import Given
from matrix.store.results import FORMAT
from matrix.workflows.scan import scan


@click.command(cls=WithOptions)
@click.argument("path", metavar="[PROJECT]", default=".")
@format_option
def scan_command(path: str, form: str, given: Given) -> int:
    """List what would break in a project and its dependencies, without running them.

    \b
      matrix scan --to 2.13.0

    PROJECT is a folder, by default the current one, or a single script. The exit code is 1 if something is
    removed or has another signature or default, and 0 if there is nothing worse than a deprecation.
    """
    found, old, target = scan(path, given, lambda text: click.echo(printable(text), err=True))
    if form == "json":
        click.echo(json.dumps({"format": FORMAT, "from": old, "to": target, **found.model_dump()}, indent=1))
    else:
        click.echo(ahead.render(found, old, target))
    if any(each.counts for each in found.ahead):
        return ExitCode.SURPRISE
    return ExitCode.INCOMPLETE if found.failure else ExitCode.OK
