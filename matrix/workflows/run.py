"""A run from its options to its results. `qualify` and `bisect` begin and end in the same way."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from matrix.cluster import connection
from matrix.cluster.address import choose_address
from matrix.core import logs
from matrix.core.stopping import signals_ignored
from matrix.engine.progress import Listener, Tracker
from matrix.engine.run_info import describe_run, redactor_for
from matrix.engine.runner import Connect, Runner
from matrix.engine.stale import disown_stale_results
from matrix.planning.plan import Plan, make_plan
from matrix.spec.options import Given
from matrix.store.folder import RunFolder, make_folder
from matrix.workflows.resuming import resumed
from matrix.workflows.world_sizes import at_their_own_sizes

logger = logging.getLogger(__name__)


def run(given: Given, listener: Listener, cluster: Connect | None = None) -> RunFolder:
    with started("run", given, listener, cluster=cluster) as (plan, runner):
        runner.run(at_their_own_sizes(runner, plan.cells))
    return runner.folder


@contextlib.contextmanager
def started(
    command: str,
    given: Given,
    listener: Listener,
    check: Callable[[Plan], object] = lambda plan: None,
    cluster: Connect | None = None,
) -> Iterator[tuple[Plan, Runner]]:
    """Plan a run and open its folder. However it ends, its results are written and its processes are gone.

    `check` refuses a plan that is no use to the command.
    """
    with resumed(command, given) as (given, earlier):
        plan = make_plan(given, online=True, pinned=earlier.pinned_versions)
        check(plan)
        cluster = cluster or partial(connection.connected, choose_address(plan.options.address))
        # Up to here nothing has been written or started, so bad input has cost nothing.
        logs.hide_with(redactor := redactor_for(plan))
        folder = RunFolder(make_folder(Path(plan.options.out) if plan.options.out else None), redactor)
        logger.debug(
            "planned %d cells of %d scenarios, to go into %s",
            len(plan.cells),
            len(plan.scenarios),
            folder.path,
        )
        progress = Tracker(folder, listener)
        runner = Runner(plan.options, cluster, folder, progress, compares=command != "run")
        try:
            progress.report()
            folder.describe(describe_run(command, plan, earlier))
            disown_stale_results(folder, plan.scenarios)
            yield plan, runner
            folder.drop_checkpoints()  # a run that is stopped keeps them, for --resume
        finally:
            with signals_ignored(), contextlib.closing(runner):
                folder.finish()
