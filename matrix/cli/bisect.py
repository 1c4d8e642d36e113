"""matrix bisect"""

from typing import Any

import click

from matrix.cli.options import WithScriptArguments, run_options
from matrix.core.errors import ExitCode, InputError
from matrix.engine.runner import Runner
from matrix.planning.plan import Plan
from matrix.reports import table, terminal
from matrix.spec.handoff import WRITER
from matrix.spec.options import Options
from matrix.store import folder as folders
from matrix.store.folder import RunFolder
from matrix.workflows.bisect import Bisector, checks_of_the_newest
from matrix.workflows.run import Task, execute

_NO_GATES = "bisect follows verdicts and metrics, not time or memory; `matrix qualify` measures two releases"


@click.command(cls=WithScriptArguments)
@click.option("--exhaustive", is_flag=True, help="Try every release.")
@run_options
def bisect_command(**options: Any) -> int:
    """Find the neighbouring releases of --torch between which one SCENARIO changes verdict."""
    return execute(_Bisect(), Options(no_variants=True).over(Options(**options)))


class _Bisect(Task):
    command = "bisect"
    compares_torches = True

    def check(self, plan: Plan) -> None:
        if not (plan.config.scenarios or plan.scenarios[0].project) or len(plan.scenarios) != 1:
            raise InputError(
                "bisect takes exactly one scenario, one variant (name/variant), one .py file or one job"
            )
        if (name := plan.scenarios[0].definition.program.check_param) and name not in plan.cells[0].params:
            raise InputError(f"bisect follows one test of a suite; name it with --param {name}=ID")
        if not plan.config.torch or len(plan.torches) < 2:
            raise InputError("bisect needs two or more releases in --torch, such as 2.5..2.13")
        if plan.options.max_slowdown or plan.options.max_memory_growth:
            raise InputError(_NO_GATES)

    def run_cells(self, plan: Plan, runner: Runner) -> None:
        if plan.scenarios[0].definition.is_gated:
            runner.say(_NO_GATES)
        every_writer = any(item.partition("=")[0].strip() == WRITER for item in plan.options.param)
        cells = checks_of_the_newest(runner, plan.cells) if plan.cells[0].lists_checks else plan.cells
        self._bisection = Bisector(runner, cells, every_writer).search(plan.options.exhaustive)

    def report(self, folder: RunFolder) -> int:
        bisection, run = self._bisection, folder.state.as_run()
        folders.write_whole(folder.path / folders.BISECTION, bisection.model_dump_json(indent=1) + "\n")
        shown = table.grid(run) if bisection.answered else table.render(run)
        click.echo(f"{shown}\n\n{terminal.render_bisection(bisection)}\n\nResults and logs: {folder.path}")
        return ExitCode.OK if bisection.answered else ExitCode.INCOMPLETE
