"""matrix qualify, matrix compare"""

import os
from pathlib import Path
from typing import Any

import click

from matrix.cli.options import WithScriptArguments, gate_options, run_options
from matrix.core.errors import InputError
from matrix.core.text import counted
from matrix.engine.runner import Runner
from matrix.planning.overrides import lay_over_stored
from matrix.planning.plan import Plan
from matrix.reports import terminal
from matrix.spec.conditions import dotted, release_of
from matrix.spec.config import load_config
from matrix.spec.options import Options
from matrix.spec.waivers import Waiver, load_waivers
from matrix.store import folder as folders
from matrix.store.decisions import EXIT_CODES, Qualification
from matrix.store.folder import RunFolder
from matrix.store.results import Run
from matrix.upgrade.decision import Side, qualify
from matrix.upgrade.reach.exposure import with_reach
from matrix.upgrade.reach.links import Reach
from matrix.workflows.qualify import run_both_sides
from matrix.workflows.recording import cells_that_matter, record
from matrix.workflows.run import Task, execute

_waivers_option = click.option("--waivers", metavar="FILE", help="Regressions to accept, each with a reason.")


@click.command(cls=WithScriptArguments)
@click.option("--from", "from_", metavar="TORCH", help="The torch that you have: any one entry of --torch.")
@click.option("--to", metavar="TORCH", help="The torch that you want.")
@click.option("--relevant", is_flag=True, help="Add the catalogue. It gates only where your jobs reach it.")
@_waivers_option
@run_options
def qualify_command(**options: Any) -> int:
    """Decide whether an upgrade is safe: exit 0 for go, 1 for no-go, 3 for incomplete.

    With no SCENARIO and no job of your own, it runs the whole catalogue and the conformance sweep.
    """
    given = Options(**options)
    if given.torch:
        raise InputError("qualify takes --from and --to instead of --torch")
    if bool(given.from_) != bool(given.to) or not (given.to or given.resume):
        raise InputError("qualify needs both --from and --to")
    return execute(_Qualify(), given)


class _Qualify(Task):
    command = "qualify"
    compares_torches = True
    _reach: Reach | None = None

    def check(self, plan: Plan) -> None:
        if plan.options.to is None:
            raise InputError("qualify needs both --from and --to")
        self._waivers = _waivers(plan.options.waivers)
        self._old, self._new = (torch.label for torch in plan.torches)

    def run_cells(self, plan: Plan, runner: Runner) -> None:
        cells = plan.cells
        if plan.options.relevant:
            self._reach = record(runner, cells, self._new)
            cells = cells_that_matter(cells, self._reach)
            left_out = {each.name for each in plan.scenarios} - {cell.scenario.name for cell in cells}
            self._waivers = [each for each in self._waivers if each.scenario not in left_out]
            runner.say(f"running both sides of {counted(len(plan.scenarios) - len(left_out), 'scenario')}")
        run_both_sides(runner, cells, lambda: self._columns(runner.folder), self._waivers)

    def report(self, folder: RunFolder) -> int:
        before, after = self._columns(folder)
        found = qualify(before, after, self._waivers)
        return _conclude(with_reach(found, self._reach, after) if self._reach else found, after, folder.path)

    def _columns(self, folder: RunFolder) -> tuple[Side, Side]:
        run = folder.state.as_run()
        return Side(run, self._old, folder.path), Side(run, self._new, folder.path)


@click.command()
@click.argument("runs", metavar="RUN RUN", nargs=2, type=Path)
@click.option("--from", "from_", metavar="TORCH", help="Which torch of the first run, if it holds several.")
@click.option("--to", metavar="TORCH", help="Which torch of the second.")
@_waivers_option
@gate_options
@click.option("--out", metavar="DIR", type=Path, help="Where qualification.json goes. Default: a new folder.")
def compare_command(
    runs: tuple[Path, Path],
    from_: str | None,
    to: str | None,
    waivers: str | None,
    out: Path | None,
    **gates: Any,
) -> int:
    """Decide an upgrade from two stored runs, as `qualify` does. Nothing is run."""
    before, after = _column(runs[0], from_, "--from"), _column(runs[1], to, "--to")
    lay_over_stored(
        after.run, before.run, load_config(None, {key: value or None for key, value in gates.items()})
    )
    qualification = qualify(before, after, _waivers(waivers))
    if out and os.path.lexists(out / folders.QUALIFICATION):
        raise InputError(f"{out}: already holds a {folders.QUALIFICATION}; choose another --out")
    return _conclude(qualification, after, folders.make_folder(out))


def _waivers(path: str | None) -> list[Waiver]:
    return load_waivers(Path(path).expanduser() if path else None)


def _column(path: Path, wanted: str | None, flag: str) -> Side:
    run = folders.load_run(path)
    labels = run.labels
    if wanted is not None:
        labels = (
            [wanted] if wanted in labels else [label for label in labels if _is_version(run, label, wanted)]
        )
    if len(labels) != 1:
        problem = f"has no single torch '{wanted}'" if wanted else f"needs {flag} to pick a torch"
        raise InputError(f"{path}: {problem}; it holds {', '.join(run.labels) or 'none'}")
    return Side(run, labels[0], path.parent if path.is_file() else path)


def _is_version(run: Run, label: str, wanted: str) -> bool:
    versions = {cell.torch_version for cell in run.cells if cell.torch == label and cell.torch_version}
    return any(wanted == v or f"{dotted(release_of(v) or ())}.".startswith(f"{wanted}.") for v in versions)


def _conclude(qualification: Qualification, after: Side, out: Path) -> int:
    folders.write_whole(out / folders.QUALIFICATION, qualification.model_dump_json(indent=1) + "\n")
    click.echo(f"{terminal.render(qualification, after)}\n\nResults: {out}")
    return EXIT_CODES[qualification.decision]
