"""Did the target do the old side's work? docs/qualify.md gives the rules and their reasons."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from matrix.core.observation import Mishap
from matrix.core.probes import Probe, Probes
from matrix.core.text import counted, without_incidentals
from matrix.core.verdicts import Verdict
from matrix.diagnosis.joblog.own_code import own_line
from matrix.judging import tally
from matrix.rankside.in_rank.probes import work as names
from matrix.spec.numbers import ERRORS, WORK
from matrix.store.results import CellResult, ScenarioInfo, WorkDone
from matrix.upgrade.pairs import Comparison, Pair, Stage
from matrix.upgrade.question import Answer, Caveat, Finding, Question, of_a_number
from matrix.upgrade.statistics.chance import Counts

if TYPE_CHECKING:  # a report has no need of it
    from matrix.spec.scenario import Scenario

_ATTEMPTS, _MOST_ATTEMPTS, _MOST_FOR_AN_ERROR = 3, 10, 20  # on each side
_SHARE_OF_A_VARYING_COUNT = 0.75


class _Measure(NamedTuple):
    name: str
    noun: str
    share: float  # of the old side's count, that the target must reach
    both_ways: bool = False  # more is wrong too, as when a job starts again where it should have resumed


def probes(scenario: "Scenario") -> Probes:
    # The catalogue's scripts, and checks, say for themselves whether they did what they should.
    return {} if scenario.built_in or scenario.definition.has_checks else {Probe.WORK: {}}


def answer(comparison: Comparison) -> Iterator[Answer]:
    for pair in comparison.pairs:
        yield from _shared_mishaps(pair)
        if pair.verdict_change.effect != "no-go":
            yield from _compare_work(pair)


def _compare_work(pair: Pair) -> list[Finding]:
    control, subject = pair.control_first
    stages, is_whole = pair.stages, True
    if not control.passing:  # the target must get at least as far as the old side did before it failed
        failed = [each for each in control.attempts if each.verdict is Verdict.OTHER_FAILURE]
        stages, is_whole = [Stage(None, failed, subject.passing)], False
    found = []
    for stage in stages:
        old, new = ([each.work for each in side if each.work] for side in (stage.control, stage.subject))
        if old and new:
            # Saving or loading may be all that a half of a handoff is meant to do.
            idle = None if pair.about.handoff else _no_training(pair, new)
            found += [_new_mishap(old, new, pair), _other_count(old, new, pair, is_whole) or idle]
    return [each for each in found if each]


def reads_as_its_writer_does(reader: CellResult, writer: CellResult) -> bool:
    """For two readers of one checkpoint, of which the second has the torch that wrote it."""
    return not _compare_work(Pair(writer, reader, ScenarioInfo(title="")))


def counts_differ(pair: Pair) -> bool:
    """Whether this question finds that the target took other steps, or did less."""
    return any(each.metric == WORK for each in _compare_work(pair))


def _shared_mishaps(pair: Pair) -> list[Caveat]:
    """Warn of errors that both sides survived, since the part of the job that met them is untested."""
    old, new = ([a.work for a in cell.passing if a.work] for cell in pair.control_first)
    before = {_key(each) for work in old for each in work.mishaps}
    shared = {_key(each): each for work in new for each in work.mishaps if _key(each) in before}
    return [
        Caveat(f"on both sides of {pair.new.scenario}, {tally.in_words(each)}") for each in shared.values()
    ]


def _no_training(pair: Pair, works: list[WorkDone]) -> Finding | None:
    reasons = [tally.training_skipped(work) for work in works]
    return (
        of_a_number(pair, WORK, "incomplete", f"it shows nothing on {_subject(pair)}: {reasons[0]}")
        if all(reasons)
        else None
    )


def _measures(works: list[WorkDone]) -> list[_Measure]:
    """The most exact one that the job has comes first. Beside it, the others need only be half there."""
    programs = _Measure(names.PROGRAMS, "script", 1)
    for name, noun in ((names.SCALED_STEPS, "scaled step"), (names.OPTIMIZER_STEPS, "optimizer step")):
        counts = [work.counts.get(name, 0) for work in works]
        if any(counts) and None not in counts:
            steps, share = _Measure(name, noun, 1, both_ways=True), 0.5
            break
    else:
        steps, share = _Measure(names.PRINTED_STEPS, "printed step", 0.9, both_ways=True), 0.9
    others = {
        names.BACKWARD_PASSES: "backward call",
        names.COLLECTIVES: "collective",
        names.BARRIERS: "barrier",
    }
    return [steps, programs, *(_Measure(name, noun, share) for name, noun in others.items())]


def _other_count(old: list[WorkDone], new: list[WorkDone], pair: Pair, is_whole: bool) -> Finding | None:
    for measure in _measures(old + new):
        was, now = ([work.counts.get(measure.name, 0) for work in side] for side in (old, new))
        if None not in was + now:
            was_known, now_known = ([count or 0 for count in side] for side in (was, now))
            measure = measure._replace(both_ways=measure.both_ways and is_whole)
            if finding := _weigh(measure, was_known, now_known, pair, is_whole):
                return replace(finding, is_drift=False)
    return None


def _weigh(measure: _Measure, was: list[int], now: list[int], pair: Pair, is_whole: bool) -> Finding | None:
    # What an attempt leaves behind can only spare the later ones work, so the highest count is the job's.
    varies, standard = len(set(was)) > 1, max(was)
    share = min(measure.share, _SHARE_OF_A_VARYING_COUNT) if varies else measure.share
    odd = [
        count
        for count in ([max(now)] if varies else now)
        if count < share * standard or (measure.both_ways and standard < share * count)
    ]
    if not odd:
        return None
    detail = (
        f"it did {'less' if odd[0] < standard else 'other'} work: {counted(odd[0], measure.noun)} on "
        f"{_subject(pair)}, against {standard:,} on {_control(pair)}, in all ranks together"
    )
    if not is_whole:
        return of_a_number(pair, WORK, "incomplete", f"{detail}, before it failed there")
    if len(was) == 1:
        advice = "One attempt cannot tell that from the job's own variation: give --repeat 3"
        return of_a_number(pair, WORK, "incomplete", f"{detail}. {advice}", _ATTEMPTS)
    if varies or not standard:
        cause = (
            "An attempt may resume from what an earlier one left in a linked folder or outside the project"
        )
        told = f"{detail}. The attempts on {_control(pair)} had {', '.join(map(str, was))}. {cause}"
        return of_a_number(pair, WORK, "incomplete", told, _ATTEMPTS)
    if len(odd) < len(now):
        told = f"{detail}, in {len(odd)} of {len(now)} attempts"
        return of_a_number(pair, WORK, "incomplete", told, _MOST_ATTEMPTS)
    return of_a_number(pair, WORK, "no-go", detail, _ATTEMPTS)


def _new_mishap(old: list[WorkDone], new: list[WorkDone], pair: Pair) -> Finding | None:
    was, now = ([{_key(each): each for each in work.mishaps} for work in side] for side in (old, new))
    doubtful = None
    for key, mishap in {key: each for attempt in now for key, each in attempt.items()}.items():
        counts = Counts(
            sum(key in each for each in was), len(was), sum(key in each for each in now), len(now)
        )
        if counts.old_hits or counts.is_chance:
            continue
        place = f" (at {at})" if (at := own_line(mishap)) else ""
        detail = f"on {_subject(pair)} alone, {tally.in_words(mishap)}{place}"
        if counts.hits == counts.attempts or counts.beyond_chance:
            return replace(of_a_number(pair, ERRORS, "no-go", detail, _ATTEMPTS), mishap=mishap)
        told = f"{detail}, in {counts.hits} of {counts.attempts} attempts"
        doubtful = replace(of_a_number(pair, ERRORS, "incomplete", told, _MOST_FOR_AN_ERROR), mishap=mishap)
    return doubtful


def _key(mishap: Mishap) -> tuple[object, ...]:
    """Identify an error by the job's own line where there is one, since releases word it differently."""
    first_line = without_incidentals(mishap.message.strip().partition("\n")[0])
    return mishap.program, mishap.exception, own_line(mishap) or first_line


def _control(pair: Pair) -> str:
    return f"torch {pair.control_first[0].torch}"


def _subject(pair: Pair) -> str:
    return f"torch {pair.control_first[1].torch}"


QUESTION = Question("work", "Work that changed", answer, probes)
