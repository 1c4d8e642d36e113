"""Put every question to the cells of two sides, and decide."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from matrix.core.verdicts import Decision
from matrix.spec.waivers import Waiver
from matrix.store.ahead import Break
from matrix.store.decisions import (
    Change,
    ChangeKind,
    ComparedCell,
    Cost,
    Qualification,
    SeriesComparison,
    TrainingComparison,
    worst_of,
)
from matrix.store.new_warnings import NewWarning
from matrix.store.results import CellResult
from matrix.upgrade import evidence, scope, shared_gpu, stand_in
from matrix.upgrade.causes.explanation import Found
from matrix.upgrade.causes.finding import explained
from matrix.upgrade.explanations import how_it_failed
from matrix.upgrade.pairs import comparison_of
from matrix.upgrade.question import Caveat, Finding, NotCovered
from matrix.upgrade.questions import QUESTIONS
from matrix.upgrade.reach import exposure
from matrix.upgrade.reach.links import Reach
from matrix.upgrade.sides import Side, only_listed_by
from matrix.upgrade.waiving import Waivers

T = TypeVar("T")


class Assessment(NamedTuple):
    qualification: Qualification  # on the attempts so far
    requests: list[evidence.Request]  # for those that would make it surer


def assess(
    before: Side, after: Side, waivers: Sequence[Waiver] = (), reach: Reach | None = None
) -> Assessment:
    """With a `reach`, the catalogue gates only where a job reaches it."""
    comparison, accepted = comparison_of(before, after), Waivers(waivers, after)
    answers = [(question.name, each) for question in QUESTIONS for each in question.answer(comparison)]

    def of_type(kind: type[T]) -> list[T]:
        return [each for _, each in answers if isinstance(each, kind)]

    found, confirmations, in_doubt = [], list[evidence.Request](), []
    for question, finding in ((name, each) for name, each in answers if isinstance(each, Finding)):
        change = finding.kind and _change(question, finding, finding.kind, accepted)
        if change:
            change = stand_in.marked(change, finding.pair, comparison)
            change = shared_gpu.marked(change, finding.pair)
            change = exposure.judged(change, reach, after) if reach else change
            found.append(Found(finding, change))
        if not change or not exposure.needs_no_more_runs(change, finding.pair):
            confirmations += evidence.to_confirm(finding)
            # A number that is waived is still measured, so that the report can say how far it moved.
            if finding.attempts_up_to and (finding.metric or not (change and change.waived)):
                in_doubt.append(finding)

    causes, changes, masked, traces = explained(found, of_type(Cost), comparison)
    pairs = [(each.old, each.new) for each in comparison.pairs]
    compared = [(old, new) for old, new in pairs if old.verdict.ran and new.verdict.ran]
    left_out = after.run.scenarios.keys() - {place.scenario for place in after.cells} if reach else set()
    unused = (each.scenario for each in accepted.unused(changes) if each.scenario not in left_out)
    warnings = [
        *(f"the waiver for {name} matches no regression" for name in unused),
        *evidence.warnings(confirmations, in_doubt),
        *scope.warnings(before, after),
        *map(str, of_type(Caveat)),
    ]
    effects: list[Decision] = [*(change.effect for change in changes), "go" if compared else "incomplete"]
    qualification = Qualification(
        decision=worst_of(effects),
        scope=scope.scope(after.run, [new for _, new in compared], pairs),
        from_=before.name,
        to=after.name,
        compared=len(compared),
        not_covered=list(
            dict.fromkeys([*scope.not_covered(pairs, compared), *map(str, of_type(NotCovered)), *masked])
        ),
        warnings=list(dict.fromkeys(warnings)),
        changes=changes,
        causes=causes,
        only_on_target=[cell.id for cell in only_listed_by(after, before)],
        packages=scope.package_changes(compared),
        target_locks=scope.target_locks(after),
        builds=scope.builds(before, after),
        training=of_type(TrainingComparison),
        series=of_type(SeriesComparison),
        costs=of_type(Cost),
        ahead=list({(each.package, each.at, each.name, each.kind): each for each in of_type(Break)}.values()),
        new_warnings=of_type(NewWarning),
    )
    repeats = (each for finding in in_doubt for each in evidence.to_settle(finding))
    trials = (each for finding in of_type(Finding) for each in evidence.to_try(finding))
    return Assessment(
        exposure.described(qualification, reach, after) if reach else qualification,
        [*confirmations, *trials, *repeats, *traces],
    )


def _change(question: str, finding: Finding, kind: ChangeKind, waivers: Waivers) -> Change:
    pair = finding.pair
    effect = finding.effect if pair.gates else "go"
    waiver = waivers.accepting(finding) if effect != "go" else None
    is_worse = kind in (ChangeKind.REGRESSION, ChangeKind.NEW_FAILURE)
    return Change(
        **pair.place_keys,
        question=question,
        change=ChangeKind.NO_ROLLBACK if pair.goes_back and is_worse else kind,
        from_=_compared(pair.old),
        to=_compared(pair.new),
        waived=waiver is not None,
        waiver=waiver.reason if waiver else None,
        effect="go" if waiver else effect,
        detail=finding.detail,
        metric=finding.metric,
        step=finding.step,
        going_back=pair.goes_back,
    )


def _compared(cell: CellResult) -> ComparedCell:
    return ComparedCell(id=cell.id or None, verdict=cell.verdict, how=how_it_failed(cell))
