"""matrix envs"""

import contextlib
import time
from dataclasses import replace
from fnmatch import fnmatchcase

import click
from tabulate import tabulate

from matrix.cli.options import WithOptions
from matrix.cluster import local
from matrix.core.errors import ExitCode, InputError
from matrix.core.text import counted, printable, sentence, wrap
from matrix.environments.cache import Cache, Entry
from matrix.planning.forecast import without_asking_ray
from matrix.planning.plan import make_plan
from matrix.planning.software import software_of
from matrix.spec.options import Given
from matrix.workflows.prebuilding import Prebuilder


@click.group()
def envs_command() -> None:
    """Build, list and prune the cached environments of this machine."""


@envs_command.command("build", cls=WithOptions)
def build_command(given: Given) -> int:
    """Build what that run or qualification would need on this machine. Afterwards it needs no network.

    \b
      matrix envs build --to 2.13.0 --relevant -- torchrun train.py
      matrix envs build --torch 2.10.0,2.13.0 --backend gloo

    On a login node, --gpu and --driver describe the GPU nodes that share its cache.
    """
    plan = make_plan(given, online=True)
    ahead = without_asking_ray(plan, local.this_machine(), local.cards())
    cells = [
        replace(cell, torch=torch) for cell in ahead.runnable if not cell.listed_by for torch in cell.torches
    ]
    alike = {(cell.scenario, cell.torch, tuple(cell.params.items())): cell for cell in cells}
    wanted = dict.fromkeys(map(software_of, alike.values()))
    cuda = {torch.key: choice.build for torch, choice in ahead.choices.items()}
    for remark in plan.remarks:
        click.echo(wrap(sentence(remark)))
    for problem in dict.fromkeys(choice.problem for choice in ahead.choices.values() if choice.problem):
        click.echo(wrap(f"Not built for the GPU: {problem}."))
    if not ahead.choices and any(cell.need.gpu for cell in ahead.untested):
        click.echo("There is no GPU here. To build for nodes that have some, give --gpu and --driver.")
    for torch in (
        torch for torch in plan.torches if torch.label not in {each.torch.label for each in wanted}
    ):
        click.echo(f"torch {torch.label}: not built, since none of its cells can run on this machine")
    with contextlib.closing(Cache()) as cache:
        ahead_of_need = Prebuilder(cache, cuda, lambda text: click.echo(printable(text), err=True))
        built = {software: ahead_of_need.build(software) for software in wanted}
    for line in dict.fromkeys(line for each in built.values() for line in each or ()):
        click.echo(printable(line))
    asked_for = {torch.label for cell in ahead.runnable if not cell.torch_is_extra for torch in cell.torches}
    failed = {software.torch.label for software, each in built.items() if each is None}
    return ExitCode.INCOMPLETE if asked_for & failed else ExitCode.OK


@envs_command.command("list")
def list_command() -> None:
    """Show the cached environments."""
    cache = Cache()
    entries = cache.entries()
    rows = [
        [entry.folder.name, _contents(entry), (entry.about or {}).get("megabytes"), _day(entry)]
        for entry in entries
    ]
    if rows:
        click.echo(tabulate(rows, ["name", "contents", "MB", "last used"], maxcolwidths=[None, 40]) + "\n")
    click.echo(
        f"{counted(len(entries), 'environment')} in {cache.folder}. Files that they share are stored once."
    )


def _contents(entry: Entry) -> str:
    if entry.about is None:
        return "not finished"
    if "packages" in entry.about:
        return ", ".join(entry.about["packages"]) or "nothing beyond its torch"
    torch = "+".join(filter(None, [entry.about["torch"], entry.about.get("cuda")]))
    return f"torch {torch}, Python {entry.about['python']}"


def _day(entry: Entry) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(entry.last_used)) if entry.about else ""


@envs_command.command("prune")
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--older-than", type=click.FloatRange(0), metavar="DAYS", help="Only those unused for so long.")
@click.option("--dry-run", is_flag=True, help="Say what would go.")
def prune_command(names: tuple[str, ...], older_than: float | None, dry_run: bool) -> None:
    """Remove cached environments and downloads. A NAME is a name, a glob or a torch version; the
    default is all. One that a run is using stays, and so does all that matrix did not make."""
    cache = Cache()
    entries = cache.entries()
    for name in names:
        if not any(_is_named(entry, name) for entry in entries):
            raise InputError(f"no environment matches '{name}'; see `matrix envs list`")
    chosen = [entry for entry in entries if not names or any(_is_named(entry, name) for name in names)]
    chosen = [entry for entry in chosen if time.time() - entry.last_used >= (older_than or 0) * 86_400]
    if not chosen:
        click.echo("No environment to remove.")
    for folder, goes in cache.prune(chosen, dry_run):
        outcome = "in use, so kept" if not goes else "would remove" if dry_run else "removed"
        click.echo(f"{outcome}: {folder}")


def _is_named(entry: Entry, name: str) -> bool:
    return fnmatchcase(entry.folder.name, name) or (entry.about or {}).get("torch") == name
