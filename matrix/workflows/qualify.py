"""Run the sides of an upgrade, and again wherever the decision could rest on luck."""

import contextlib

from matrix.core.errors import InputError
from matrix.core.text import counted
from matrix.engine.progress import Listener
from matrix.engine.runner import Connect
from matrix.planning.plan import Plan
from matrix.spec.config import NO_TARGET
from matrix.spec.options import Given
from matrix.workflows.compare import Decided
from matrix.workflows.recording import cells_that_matter, record
from matrix.workflows.run import started
from matrix.workflows.targets import Targets
from matrix.workflows.world_sizes import at_their_own_sizes


def qualify(given: Given, listener: Listener, cluster: Connect | None = None) -> Decided:
    if not ("to" in given or given.get("upgrade") or given.get("resume")):
        raise InputError(NO_TARGET)
    with started("qualify", given, listener, _check, cluster) as (plan, runner):
        for remark in plan.remarks:
            runner.say(remark)
        cells = at_their_own_sizes(runner, plan.cells)
        reaches = {each: record(runner, cells, each) for each in plan.targets if plan.options.relevant}
        if reaches:
            cells = cells_that_matter(cells, reaches.values())
            sides = "each side" if len(reaches) > 1 else "both sides"
            runner.say(f"running {sides} of {counted(len({cell.scenario for cell in cells}), 'scenario')}")
        runner.run(cells)
        targets = Targets(plan, runner, cells, reaches)
        targets.settle()
        with contextlib.suppress(KeyboardInterrupt):  # the decision stands without what follows
            targets.look_for_causes()
            if plan.options.remedy:
                targets.look_for_remedies()
        return targets.saved()


def _check(plan: Plan) -> None:
    if plan.options.from_ is None:
        raise InputError(NO_TARGET)
    if plan.scenarios and all(each.definition.changed_in for each in plan.scenarios):
        raise InputError("a deliberate change decides nothing; to see it, use `matrix run` with --torch A,B")
