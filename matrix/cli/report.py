"""matrix report"""

import importlib
from pathlib import Path

import click

from matrix.judging.qualification import Column
from matrix.reports import note, ranges, table
from matrix.reports.text import printable
from matrix.store.decisions import load_qualification
from matrix.store.folder import load_run

# Each of these is a module of `matrix.reports` with `render(run, qualification, folder)`.
_MODULES = {"markdown": "markdown", "csv": "csv_rows", "junit": "junit", "html": "html_page"}


@click.command()
@click.argument("path", metavar="RUN", type=Path)
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "json", *_MODULES, "affects"], case_sensitive=False),
    default="table",
)
@click.option("--all", "everything", is_flag=True, help="In the table, explain every surprise.")
def report_command(path: Path, form: str, everything: bool) -> None:
    """Print a stored run, finished or not."""
    run, qualification = load_run(path), load_qualification(path)
    if form == "json":
        click.echo(run.model_dump_json(indent=1))
    elif form == "affects":
        click.echo(printable(ranges.render(run)))
    elif form == "table":
        click.echo(table.render(run, everything))
        if qualification and run.options.get("command") == "qualify":
            click.echo("\n" + note.render(qualification, Column(run, run.labels[-1])))
    else:
        module = importlib.import_module(f"matrix.reports.{_MODULES[form]}")
        text = module.render(run, qualification, path.parent if path.is_file() else path)
        click.echo(text.encode(errors="replace"), nl=not text.endswith("\n"))
