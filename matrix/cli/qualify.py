"""matrix qualify, matrix compare"""

from pathlib import Path

import click

from matrix.cli.options import WithOptions
from matrix.cli.watching import watched
from matrix.reports import terminal
from matrix.spec.options import Given
from matrix.store.decisions import EXIT_CODES
from matrix.workflows.compare import Decided, compare


@click.command(cls=WithOptions)
def qualify_command(given: Given) -> int:
    """Decide whether an upgrade is safe: exit 0 for go, 1 for no-go, 3 for incomplete.

    \b
      matrix qualify --to 2.13.0 --steps 20 -- torchrun --nproc-per-node 2 train.py

    What follows `--` is your job's command, or the arguments of a job or script that you name otherwise. A
    SCENARIO is a catalogue name or glob, a scenario folder or a .py file. With none, and no job of your
    own, it runs the whole catalogue and the conformance sweep.

    With several targets, as in --to 2.9..2.13, the answer and the exit code are those of the newest go, or
    else of the newest.
    """
    from matrix.workflows.qualify import qualify  # compare has no need of the engine

    with watched("qualify") as listener:
        decided = qualify(given, listener)
    return print_decision(decided)


@click.command(cls=WithOptions)
@click.argument("runs", metavar="RUN RUN", nargs=2, type=Path)
@click.option("--from", "old", metavar="TORCH", help="Which torch of the first run, if it holds several.")
@click.option("--to", "target", metavar="TORCH", help="Which torch of the second.")
@click.option(
    "--out", metavar="DIR", type=Path, help="Where the answer goes.  [default: a new folder in matrix-runs]"
)
def compare_command(
    runs: tuple[Path, Path], old: str | None, target: str | None, out: Path | None, given: Given
) -> int:
    """Decide an upgrade from two stored runs, as `qualify` does. Nothing is run.

    \b
      matrix compare runs/old runs/new --max-slowdown 10%
    """
    return print_decision(compare(*runs, old, target, out, given))


def print_decision(decided: Decided) -> int:
    click.echo(f"{terminal.render(decided.qualification, decided.target)}\n\nResults: {decided.folder}")
    return EXIT_CODES[decided.qualification.decision]
