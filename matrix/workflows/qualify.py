"""Run both sides of an upgrade, and again wherever the decision could rest on luck."""

from matrix.core.errors import InputError
from matrix.core.text import counted
from matrix.engine.progress import Listener
from matrix.planning.plan import Plan
from matrix.spec.config import NO_TARGET
from matrix.spec.options import Given
from matrix.workflows.blaming import with_blame
from matrix.workflows.compare import Decided
from matrix.workflows.deciding import Deciding
from matrix.workflows.recording import cells_that_matter, record
from matrix.workflows.remedying import with_remedies
from matrix.workflows.run import started
from matrix.workflows.world_sizes import at_their_own_sizes


def qualify(given: Given, listener: Listener) -> Decided:
    if not ("to" in given or given.get("upgrade") or given.get("resume")):
        raise InputError(NO_TARGET)
    with started("qualify", given, listener, _check) as (plan, runner):
        cells, reach = at_their_own_sizes(runner, plan.cells), None
        old, new = (torch.label for torch in plan.torches)
        if plan.options.relevant:
            cells = cells_that_matter(cells, reach := record(runner, cells, new))
            runner.say(f"running both sides of {counted(len({cell.scenario for cell in cells}), 'scenario')}")
        runner.run(cells)
        deciding = Deciding(runner, cells, old, new, plan.waivers, reach)
        deciding.settled().saved()
        try:
            decided = deciding.traced().saved()
        except KeyboardInterrupt:  # the decision stands without its causes
            return deciding.so_far.saved()
        decided = with_blame(runner, cells, decided, plan.waivers)
        return with_remedies(plan, runner, cells, decided, reach) if plan.options.remedy else decided


def _check(plan: Plan) -> None:
    if plan.options.from_ is None:
        raise InputError(NO_TARGET)
    if plan.scenarios and all(each.definition.changed_in for each in plan.scenarios):
        raise InputError("a deliberate change decides nothing; to see it, use `matrix run` with --torch A,B")
