"""matrix envs"""

import contextlib
import tempfile
import time
from fnmatch import fnmatchcase
from pathlib import Path

import click
from tabulate import tabulate

from matrix.cli.options import WithOptions
from matrix.cluster import local
from matrix.core.errors import ExitCode, InfraError, InputError
from matrix.core.redaction import Redactor
from matrix.core.text import counted, printable, wrap
from matrix.environments import builder, packages
from matrix.environments.cache import Cache, Entry
from matrix.environments.request import PackageSet, TorchRequest
from matrix.planning.downloads import build_of
from matrix.planning.forecast import without_asking_ray
from matrix.planning.plan import make_plan
from matrix.planning.steps import packages_of
from matrix.spec.options import Given
from matrix.spec.project import Project, write_entries


@click.group()
def envs_command() -> None:
    """Build, list and prune the cached environments of this machine."""


@envs_command.command("build", cls=WithOptions)
def build_command(given: Given) -> int:
    """Build what that run would need on this machine. Afterwards it needs no network.

    \b
      matrix envs build --torch 2.10.0,2.13.0 --backend gloo

    On a login node, --gpu and --driver describe the GPU nodes that share its cache.
    """
    plan = make_plan(given, online=True)
    ahead = without_asking_ray(plan, local.this_machine(), local.cards())
    wanted: dict[TorchRequest, dict[PackageSet, Project | None]] = {}
    for cell in ahead.runnable:
        for torch in cell.torches:
            wanted.setdefault(torch, {})[packages_of(cell)] = cell.scenario.project
    for problem in dict.fromkeys(choice.problem for choice in ahead.choices.values() if choice.problem):
        click.echo(wrap(f"Not built for the GPU: {problem}."))
    if not ahead.choices and any(cell.need.gpu for cell in ahead.untested):
        click.echo("There is no GPU here. To build for nodes that have some, give --gpu and --driver.")
    for torch in (torch for torch in plan.torches if torch.label not in {each.label for each in wanted}):
        click.echo(f"torch {torch.label}: not built, since none of its cells can run on this machine")
    with contextlib.closing(Cache()) as cache:
        failed = [
            t for t, layers in wanted.items() if not _build(cache, t, build_of(t, ahead.choices), layers)
        ]
    asked_for = {torch for cell in ahead.runnable if not cell.torch_is_extra for torch in cell.torches}
    return ExitCode.INCOMPLETE if asked_for & set(failed) else ExitCode.OK


def _build(
    cache: Cache, request: TorchRequest, cuda: str | None, layers: dict[PackageSet, Project | None]
) -> bool:
    def say(text: str) -> None:
        click.echo(
            printable(Redactor({"index": request.index or ""}).name(f"torch {request.label}: {text}")),
            err=True,
        )

    try:
        base = builder.build(cache, request, cuda, None, say)
        for layer, project in {**layers, PackageSet(builder.label_overlay(request, base)): None}.items():
            with tempfile.TemporaryDirectory(prefix="matrix-project-") as copy:
                write_entries(Path(copy), project.entries if project else ())
                if layer:
                    packages.install(cache, base, request, layer, copy, None, say)
    except InfraError as error:
        say(f"cannot build it: {error}")
        return False
    click.echo(f"torch {request.label} ({base.source}): {base.python}")
    return True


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
