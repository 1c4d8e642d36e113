"""One list of causes, and each change's place in it."""

from collections.abc import Iterable

from matrix.core.grouping import grouped
from matrix.store.decisions import SEVERITY, RootCause, worst_of
from matrix.upgrade.causes.explanation import Explanation


def merged(explanations: Iterable[Explanation]) -> list[RootCause]:
    """List each cause once, the worst first, and note its place in the changes that it explains."""
    alike = grouped((_identity(each.cause), each) for each in explanations)
    whole = []
    for members in alike.values():
        changes = [change for each in members for change in each.explains]
        effects = [members[0].cause.effect, *(change.effect for change in changes)]
        cause = members[0].cause.model_copy(update={"effect": worst_of(effects)})
        whole.append(Explanation(cause, changes))
    whole.sort(key=lambda each: (-SEVERITY[each.cause.effect], not each.explains))
    for place, (_, changes) in enumerate(whole):
        for change in changes:
            change.cause = place
    return [each.cause for each in whole]


def _identity(cause: RootCause) -> tuple[object, ...]:
    is_traced = cause.phase and cause.kind != "unknown"
    return cause.scenario, cause.kind, cause.call, cause.at, cause.phase if is_traced else cause.summary
