"""The cells of two torch builds to a decision."""

from collections.abc import Sequence

from matrix.core.place import Selector
from matrix.core.verdicts import Verdict
from matrix.judging.attempts import OTHER_PYTHON, More
from matrix.spec.handoff import WRITER
from matrix.spec.waivers import Waiver
from matrix.store.decisions import Change, ChangeKind, ComparedCell, Decision, Qualification
from matrix.upgrade import scope
from matrix.upgrade.costs import costs_of
from matrix.upgrade.explanations import explain, explain_noise, how_it_failed
from matrix.upgrade.measures import NumberFinding, passing, place_keys
from matrix.upgrade.pairs import CheckpointFlow, Pair, pairings_of
from matrix.upgrade.question import kind_of, numbers_of, verdicts_of
from matrix.upgrade.questions import listed_checks
from matrix.upgrade.questions.time_and_memory import compare_costs
from matrix.upgrade.questions.work import shared_mishaps
from matrix.upgrade.sides import Side as Side
from matrix.upgrade.verdict_change import Finding, comparable_attempts

_Waivers = list[tuple[Waiver, Selector]]


def qualify(before: Side, after: Side, waivers: Sequence[Waiver] = ()) -> Qualification:
    pairings, selected = pairings_of(before, after), _resolved(waivers, after)
    pairs = [(each.old, each.new) for each in pairings.all]
    tried = {cell.scenario for pair in pairs for cell in pair if cell.verdict.ran}
    changes, noise, series, costs = [], [], [], []
    for pairing in pairings.all:
        finding = _finding(pairing, pairing.new.scenario in tried)
        if finding.kind is not None:
            changes.append(_change_of_verdict(pairing, finding, after, selected))
        noise.append(explain_noise(pairing.control_first[1], finding))
        noise += shared_mishaps(pairing)
        numbers = numbers_of(pairing, finding, before, after)
        worse = (
            each for each in numbers.of_work + numbers.of_metrics + numbers.of_gates if each.effect != "go"
        )
        changes += [_change_of_a_number(pairing, each, selected) for each in worse]
        series += numbers.series
        costs += numbers.costs
    changes += [*_never_handed_over(pairings.missing), *listed_checks.too_few_in_common(before, after)]
    compared = [(old, new) for old, new in pairs if old.verdict.ran and new.verdict.ran]
    return Qualification(
        decision=decision_of(changes, len(compared)),
        scope=scope.scope(after.run, [new for _, new in compared], pairs),
        from_=before.name,
        to=after.name,
        compared=len(compared),
        not_covered=scope.not_covered(pairs, compared)
        + listed_checks.not_covered(before, after)
        + scope.numbers_not_covered(pairings.all, pairings.missing, costs),
        warnings=[
            *_unused(selected, changes),
            *scope.warnings(before, after, changes, costs),
            *listed_checks.warnings(before, after),
            *dict.fromkeys(filter(None, noise)),
        ],
        changes=changes,
        only_on_target=[cell.id for cell in listed_checks.only_in(after, before)],
        packages=scope.package_changes(compared),
        builds=scope.builds(before, after),
        series=series,
        costs=costs + costs_of(pairings.all, costs),
    )


def decision_of(changes: Sequence[Change], compared: int) -> Decision:
    effects = {change.effect for change in changes}
    if "no-go" in effects:
        return "no-go"
    return "incomplete" if "incomplete" in effects or not compared else "go"


def attempts_wanted(before: Side, after: Side, waivers: Sequence[Waiver]) -> dict[str, More]:
    """By cell id: what must run before the decision is more than luck."""
    wanted, selected = dict[str, More](), _resolved(waivers, after)
    for pairing in pairings_of(before, after).all:
        (old, new), finding = pairing.control_first, verdicts_of(pairing)
        # Most suites have such a test, and each repeat would cost the whole suite.
        fails_on_both = new.is_a_check and old.verdict.fails and finding.kind is ChangeKind.UNJUDGED
        is_waived = finding.effect != "go" and _waiver(pairing, finding.kind, None, selected)
        asked = [
            (0 if fails_on_both or is_waived else finding.wanted_attempts, comparable_attempts(old, new))
        ]
        numbers = numbers_of(pairing, finding, before, after)
        for each in numbers.of_work + numbers.of_metrics:
            # A job that seldom passes must not be run for ever.
            limit = 2 * each.wanted - max(len(old.attempts), len(new.attempts))
            asked.append((each.wanted if limit > 0 else 0, (passing(old), passing(new))))
        # Where forking makes a difference, only fresh ranks speak for the user's job.
        fresh = bool(old.disagreement or new.disagreement)
        for count, sides in asked:
            for cell, attempts in zip((old, new), sides, strict=True):
                if 0 < len(attempts) < count:
                    wanted[cell.id] = max(
                        More(count - len(attempts), fresh), wanted.get(cell.id, More(0, False))
                    )
    return wanted


def rounds_wanted(before: Side, after: Side) -> list[tuple[Pair, int]]:
    """The rounds to which each pair must be brought before its time and memory can be judged."""
    gated = (each for each in pairings_of(before, after).all if each.about.is_gated)
    found = ((each, max((finding.wanted for finding, _ in compare_costs(each)), default=0)) for each in gated)
    return [(pairing, rounds) for pairing, rounds in found if rounds]


def _resolved(waivers: Sequence[Waiver], column: Side) -> _Waivers:
    return [
        (w, w.selector([place.params for place in column.cells if place.scenario == w.scenario]))
        for w in waivers
    ]


def _finding(pairing: Pair, scenario_ran: bool) -> Finding:
    if not scenario_ran and pairing.new.verdict is Verdict.NOT_APPLICABLE and pairing.new.attempts:
        # Its script wants a backend or a world size that no cell had. Other scenarios cannot speak for it.
        return Finding(ChangeKind.UNJUDGED, "incomplete")
    return verdicts_of(pairing)


def _waiver(pairing: Pair, kind: ChangeKind | None, metric: str | None, waivers: _Waivers) -> Waiver | None:
    """What could not be judged is accepted only for a test or a metric that a waiver names."""
    cell = pairing.new
    for waiver, selector in waivers:
        names_it = (
            metric in waiver.metric
            if waiver.metric
            else cell.is_a_check and [*cell.params][-1] in waiver.params
        )
        if selector.covers(cell.place) and (
            names_it or (kind is not ChangeKind.UNJUDGED and not waiver.metric)
        ):
            return waiver
    return None


def _unused(waivers: _Waivers, changes: list[Change]) -> list[str]:
    return [
        f"the waiver for {waiver.scenario} matches no regression"
        for waiver, selector in waivers
        if not any(
            change.waived
            and selector.covers(change.place)
            and (not waiver.metric or change.metric in waiver.metric)
            for change in changes
        )
    ]


def _change_of_verdict(pairing: Pair, finding: Finding, after: Side, waivers: _Waivers) -> Change:
    control, subject = pairing.control_first
    if finding.kind is ChangeKind.FIX and any(
        each.verdict.fails for each in after.siblings(subject, "control")
    ):
        return _change(pairing, ChangeKind.UNJUDGED, "go", "it passes, but its control fails", waivers)
    assert finding.kind is not None
    detail = explain(control, subject, finding)
    if pairing.about.handoff and finding.effect == "no-go" and finding.example:
        whose = (
            "its own checkpoint"
            if pairing.way is CheckpointFlow.OWN
            else f"what {subject.params[WRITER]} wrote"
        )
        act = "write a checkpoint" if finding.example.stage == "write" else f"read {whose}"
        python = "".join(f" ({note})" for note in subject.notes if note.startswith(OTHER_PYTHON))
        detail = f"torch {subject.torch} cannot {act}{python}: {detail}"
    return _change(pairing, finding.kind, finding.effect, detail, waivers)


def _change_of_a_number(pairing: Pair, finding: NumberFinding, waivers: _Waivers) -> Change:
    kind = ChangeKind.REGRESSION if finding.effect == "no-go" else ChangeKind.UNJUDGED
    change = _change(pairing, kind, finding.effect, finding.detail, waivers, finding.metric)
    return change.model_copy(update={"step": finding.step})


def _never_handed_over(missing: list[Pair]) -> list[Change]:
    """As in two runs that were made apart. A sweep of ours only narrows the scope by that."""
    detail = (
        "no checkpoint passed {} the target. That takes one run with both sides, as `matrix qualify` makes"
    )
    return [
        _change(
            each,
            ChangeKind.UNJUDGED,
            "incomplete",
            detail.format("from" if each.way is CheckpointFlow.BACK else "to"),
            [],
        )
        for each in missing
        if (each.about.require_rollback if each.way is CheckpointFlow.BACK else not each.about.built_in)
    ]


def _change(
    pairing: Pair,
    kind: ChangeKind,
    effect: Decision,
    detail: str | None,
    waivers: _Waivers,
    metric: str | None = None,
) -> Change:
    effect = effect if pairing.gates else "go"
    waiver = _waiver(pairing, kind, metric, waivers) if effect != "go" else None
    return Change(
        **place_keys(pairing.new),
        change=kind_of(pairing, kind),
        from_=ComparedCell(
            id=pairing.old.id or None, verdict=pairing.old.verdict, how=how_it_failed(pairing.old)
        ),
        to=ComparedCell(
            id=pairing.new.id or None, verdict=pairing.new.verdict, how=how_it_failed(pairing.new)
        ),
        waived=waiver is not None,
        waiver=waiver.reason if waiver else None,
        effect="go" if waiver else effect,
        detail=detail,
        metric=metric,
        going_back=pairing.way is CheckpointFlow.BACK,
    )
