"""matrix report"""

import importlib
from pathlib import Path

import click

from matrix.core.text import printable
from matrix.reports import ranges, table, terminal
from matrix.reports.target import answer_about, target_side, without_other_targets
from matrix.store import results_file
from matrix.store.decisions import load_with_qualification

# Each of these is a module of `matrix.reports` with `render(run, qualification, folder)`.
_MODULES = {"markdown": "markdown", "csv": "csv_rows", "junit": "junit", "html": "html_page"}


@click.command()
@click.argument("path", metavar="RUN", type=Path)
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "json", *_MODULES, "affects"], case_sensitive=False),
    default="table",
    show_default=True,
    help="How to print it.",
)
@click.option(
    "--all", "everything", is_flag=True, help="In the table, explain every surprise and every change."
)
@click.option("--to", "target", metavar="TORCH", help="Of several targets, the one whose answer to print.")
def report_command(path: Path, form: str, everything: bool, target: str | None) -> None:
    """Print a stored run, finished or not."""
    run, qualification = load_with_qualification(path)
    folder = path.parent if path.is_file() else path
    if target is not None:
        qualification = answer_about(target, run, qualification, folder)
        run = without_other_targets(run, qualification)
    if form == "json":
        for piece in results_file.pieces_of(run):
            click.echo(piece, nl=False)
    elif form == "affects":
        click.echo(printable(ranges.render(run)))
    elif form == "table":
        blocks = [table.render(run, everything, qualification)] if run.cells or not qualification else []
        if qualification:
            blocks.append(terminal.render(qualification, target_side(run, qualification), False, everything))
        click.echo("\n\n".join(blocks))
    else:
        module = importlib.import_module(f"matrix.reports.{_MODULES[form]}")
        text = module.render(without_other_targets(run, qualification), qualification, folder)
        click.echo(text.encode(errors="replace"), nl=not text.endswith("\n"))
