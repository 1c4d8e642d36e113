"""All that one pairing of cells says about an upgrade: its verdicts, work, metrics, time and memory."""

from dataclasses import dataclass, field, replace

from matrix.core.verdicts import Verdict
from matrix.judging.attempts import was_skipped
from matrix.spec.numbers import PEAK_MEMORY, SECONDS
from matrix.store.decisions import ChangeKind, Cost, SeriesComparison
from matrix.upgrade.measures import NumberFinding, passing
from matrix.upgrade.pairs import CheckpointFlow, Pair
from matrix.upgrade.questions.time_and_memory import compare_costs
from matrix.upgrade.questions.work import compare_work, never_got_going
from matrix.upgrade.sides import Side
from matrix.upgrade.verdict_change import Finding, classify


@dataclass
class Numbers:
    of_work: list[NumberFinding] = field(default_factory=list)
    of_metrics: list[NumberFinding] = field(default_factory=list)
    of_gates: list[NumberFinding] = field(default_factory=list)
    series: list[SeriesComparison] = field(default_factory=list)
    costs: list[Cost] = field(default_factory=list)


def verdicts_of(pairing: Pair) -> Finding:
    is_unchecked = pairing.new.optional and was_skipped(pairing.new)
    if pairing.about.built_in and pairing.old.verdict is Verdict.UNSUPPORTED and is_unchecked:
        return Finding(None, "go")  # no job can rely on a call that was refused; it is named as not covered
    finding = classify(*pairing.control_first)
    if pairing.way is not CheckpointFlow.BACK:
        is_no_fix = (
            finding.effect == "go" and passing(pairing.new) and never_got_going(pairing.old, pairing.about)
        )
        return Finding(ChangeKind.UNJUDGED, "incomplete", old_never_got_going=True) if is_no_fix else finding
    if finding.effect == "go" or not passing(pairing.new):  # what the target cannot read itself is told there
        return Finding(None, "go")
    return finding if pairing.gates else replace(finding, wanted_attempts=0)


def numbers_of(pairing: Pair, verdicts: Finding, before: Side, after: Side) -> Numbers:
    about, found = pairing.about, Numbers()
    if verdicts.effect != "no-go":
        found.of_work = compare_work(pairing)
    if not about.asks_for_numbers or pairing.new.part_of:
        return found
    if not (passing(pairing.old) and passing(pairing.new)):
        if pairing.old.verdict.ran and pairing.new.verdict.ran and verdicts.effect == "go":
            found.of_metrics = _not_compared(pairing)
        return found
    if about.metrics:
        from matrix.upgrade.curves import compare_metrics  # numpy is slow to import

        for finding, comparison in compare_metrics(pairing, before, after):
            found.of_metrics.append(finding)
            found.series.append(comparison)
    for finding, cost in compare_costs(pairing):
        found.of_gates.append(finding)
        found.costs += [cost] if cost else []
    return found


def kind_of(pairing: Pair, kind: ChangeKind) -> ChangeKind:
    is_worse = kind in (ChangeKind.REGRESSION, ChangeKind.NEW_FAILURE)
    return ChangeKind.NO_ROLLBACK if pairing.way is CheckpointFlow.BACK and is_worse else kind


def _not_compared(pairing: Pair) -> list[NumberFinding]:
    about = pairing.about
    if about.built_in or pairing.way is CheckpointFlow.BACK:
        return []
    gates = {SECONDS: about.max_slowdown, PEAK_MEMORY: about.max_memory_growth}
    failed = pairing.new if passing(pairing.old) else pairing.old
    return [
        NumberFinding(
            name, "incomplete", f"{name} was not compared, since the job fails on torch {failed.torch}"
        )
        for name in [*about.metrics, *(name for name, limit in gates.items() if limit is not None)]
    ]
