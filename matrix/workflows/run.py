"""A run from top to bottom. `run`, `qualify` and `bisect` are this one function, each with its own task."""

import contextlib
import logging
import shlex
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import click

from matrix.cluster import connection
from matrix.cluster.address import choose_address
from matrix.core import logs
from matrix.core.errors import InfraError, RunFolderError
from matrix.core.stopping import signals_ignored
from matrix.engine.progress import Console
from matrix.engine.run_info import describe_run, redactor_for
from matrix.engine.runner import Connect, Runner
from matrix.engine.stale import disown_stale_results
from matrix.planning.plan import Plan, make_plan
from matrix.reports import table
from matrix.spec.options import Options
from matrix.store.folder import RunFolder, make_folder
from matrix.workflows.resuming import carry_over_options, find_earlier_run

logger = logging.getLogger(__name__)


def execute(task: "Task", options: Options) -> int:
    options, earlier = find_earlier_run(options)
    options = carry_over_options(task.command, options, earlier)
    plan = make_plan(options, online=True, pinned=earlier.pinned_versions)
    task.check(plan)
    cluster = task.choose_cluster(plan)
    # Up to here nothing has been written or started, so bad input has cost nothing.
    folder = _open_run_folder(plan)
    with _runner_that_cleans_up(task, plan, cluster, folder) as runner:
        folder.describe(describe_run(task.command, plan, earlier))
        disown_stale_results(folder, plan.scenarios)
        task.run_cells(plan, runner)
        folder.drop_checkpoints()  # a run that is stopped keeps them, for --resume
    return task.report(folder)


class Task:
    """What `matrix run` does at the steps in which the commands differ."""

    command = "run"
    compares_torches = False

    def check(self, plan: Plan) -> None:
        """Refuse a plan that is no use to this command."""

    def choose_cluster(self, plan: Plan) -> Connect:
        return partial(connection.connected, choose_address(plan.config.address))

    def run_cells(self, plan: Plan, runner: Runner) -> None:
        runner.run(plan.cells)

    def report(self, folder: RunFolder) -> int:
        """Print the answer, and return the exit code."""
        run = folder.state.as_run()
        click.echo(f"{table.render(run)}\n\nResults and logs: {folder.path}")
        return run.exit_code()


def _open_run_folder(plan: Plan) -> RunFolder:
    redactor = redactor_for(plan)
    logs.hide_with(redactor)
    folder = RunFolder(make_folder(Path(plan.options.out) if plan.options.out else None), redactor)
    logger.debug(
        "planned %d cells of %d scenarios, to go into %s", len(plan.cells), len(plan.scenarios), folder.path
    )
    return folder


@contextlib.contextmanager
def _runner_that_cleans_up(task: Task, plan: Plan, cluster: Connect, folder: RunFolder) -> Iterator[Runner]:
    """However the run ends, its results are written and its processes are gone."""
    console = Console(folder.redactor)
    runner = Runner(plan.config, cluster, folder, console, task.compares_torches)
    try:
        try:
            yield runner
        finally:
            with signals_ignored(), contextlib.closing(runner):
                folder.finish()
    except (KeyboardInterrupt, InfraError, RunFolderError):
        if any(cell.attempts for cell in folder.state.cells.values()):
            with contextlib.suppress(OSError):
                print(table.render(folder.state.as_run()), flush=True)
        console.say(
            f"Stopped. To go on: matrix {task.command} --resume --out {shlex.quote(str(folder.path))}"
        )
        raise
