"""Whether the target did the old side's work. docs/qualify.md gives the rules and their reasons."""

from typing import NamedTuple

from matrix.core.observation import Mishap
from matrix.core.text import counted
from matrix.core.verdicts import Verdict
from matrix.diagnosis.joblog.own_code import own_line
from matrix.judging import tally
from matrix.rankside.in_rank.probes import work as names
from matrix.spec.numbers import ERRORS, WORK
from matrix.store.results import Attempt, CellResult, ScenarioInfo, WorkDone
from matrix.upgrade.measures import NumberFinding, Stage, passing, stages_of
from matrix.upgrade.pairs import Pair
from matrix.upgrade.statistics.chance import Counts
from matrix.upgrade.verdict_change import without_incidentals

_ATTEMPTS, _MOST_ATTEMPTS = 3, 10  # on each side
_SHARE_OF_A_VARYING_COUNT = 0.75


class _Measure(NamedTuple):
    name: str
    noun: str
    share: float  # of the old side's count, that the target must reach
    both_ways: bool = False  # more is wrong too, as when a job starts again where it should have resumed


def compare_work(pairing: Pair) -> list[NumberFinding]:
    control, subject = pairing.control_first
    labels = f"torch {control.torch}", f"torch {subject.torch}"
    stages, is_whole = stages_of(pairing), True
    if not passing(control):  # the target must get at least as far as the old side did before it failed
        failed = [each for each in control.attempts if each.verdict is Verdict.OTHER_FAILURE]
        stages, is_whole = [Stage(None, failed, passing(subject))], False
    found = []
    for stage in stages:
        old, new = ([each.work for each in side if each.work] for side in (stage.control, stage.subject))
        if old and new:
            # Saving or loading may be all that a half of a handoff is meant to do.
            idle = None if pairing.about.handoff else _no_training(new, labels[1])
            found += [_new_mishap(old, new, labels), _other_count(old, new, labels, is_whole) or idle]
    return [each for each in found if each]


def reads_as_its_writer_does(reader: CellResult, writer: CellResult) -> bool:
    """For two readers of one checkpoint, of which the second has the torch that wrote it."""
    return not compare_work(Pair(writer, reader, ScenarioInfo(title="")))


def never_got_going(cell: CellResult, about: ScenarioInfo) -> bool:
    """Whether it failed before it had tried anything, so that there is nothing to compare with."""

    def got_going(attempt: Attempt) -> bool:
        if attempt.verdict is not Verdict.OTHER_FAILURE:
            return True
        if cell.is_a_check or cell.part_of:
            return not (attempt.cause and attempt.cause.exception == "CollectError")
        if attempt.work and tally.did_any(attempt.work):
            return True
        # Forming a group is a small script's whole point at times, and never a job's.
        return bool(attempt.initialised) and not (about.project and attempt.work)

    return not about.built_in and bool(cell.attempts) and not any(map(got_going, cell.attempts))


def shared_mishaps(pairing: Pair) -> list[str]:
    """They are no worse than before, but the part of the job that met them has not been tested."""
    old, new = ([a.work for a in passing(cell) if a.work] for cell in pairing.control_first)
    before = {_key(each) for work in old for each in work.mishaps}
    shared = {_key(each): each for work in new for each in work.mishaps if _key(each) in before}
    return [f"on both sides of {pairing.new.scenario}, {tally.in_words(each)}" for each in shared.values()]


def _no_training(works: list[WorkDone], label: str) -> NumberFinding | None:
    reasons = [tally.training_skipped(work) for work in works]
    return (
        NumberFinding(WORK, "incomplete", f"it shows nothing on {label}: {reasons[0]}")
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


def _other_count(
    old: list[WorkDone], new: list[WorkDone], labels: tuple[str, str], is_whole: bool
) -> NumberFinding | None:
    for measure in _measures(old + new):
        was, now = ([work.counts.get(measure.name, 0) for work in side] for side in (old, new))
        if None not in was + now:
            was_known, now_known = ([count or 0 for count in side] for side in (was, now))
            measure = measure._replace(both_ways=measure.both_ways and is_whole)
            if finding := _weigh(measure, was_known, now_known, labels, is_whole):
                return finding
    return None


def _weigh(
    measure: _Measure, was: list[int], now: list[int], labels: tuple[str, str], is_whole: bool
) -> NumberFinding | None:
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
        f"{labels[1]}, against {standard:,} on {labels[0]}, in all ranks together"
    )
    wanted = _ATTEMPTS if min(len(was), len(now)) < _ATTEMPTS else 0
    if not is_whole:
        return NumberFinding(WORK, "incomplete", f"{detail}, before it failed there")
    if len(was) == 1:
        advice = "One attempt cannot tell that from the job's own variation: give --repeat 3"
        return NumberFinding(WORK, "incomplete", f"{detail}. {advice}", wanted=wanted)
    if varies or not standard:
        cause = (
            "An attempt may resume from what an earlier one left in a linked folder or outside the project"
        )
        told = f"{detail}. The attempts on {labels[0]} had {', '.join(map(str, was))}. {cause}"
        return NumberFinding(WORK, "incomplete", told, wanted=wanted)
    if len(odd) < len(now):
        told = f"{detail}, in {len(odd)} of {len(now)} attempts"
        return NumberFinding(
            WORK, "incomplete", told, wanted=_MOST_ATTEMPTS if len(was) < _MOST_ATTEMPTS else 0
        )
    return NumberFinding(WORK, "no-go", detail, wanted=wanted)


def _new_mishap(old: list[WorkDone], new: list[WorkDone], labels: tuple[str, str]) -> NumberFinding | None:
    was, now = ([{_key(each): each for each in work.mishaps} for work in side] for side in (old, new))
    doubtful = None
    for key, mishap in {key: each for attempt in now for key, each in attempt.items()}.items():
        counts = Counts(
            sum(key in each for each in was), len(was), sum(key in each for each in now), len(now)
        )
        if counts.old_hits or counts.is_chance:
            continue
        place = f" (at {at})" if (at := own_line(mishap.traceback)) else ""
        detail = f"on {labels[1]} alone, {tally.in_words(mishap)}{place}"
        if counts.hits == counts.attempts or counts.beyond_chance:
            return NumberFinding(ERRORS, "no-go", detail, wanted=_ATTEMPTS * (counts.fewest < _ATTEMPTS))
        told = f"{detail}, in {counts.hits} of {counts.attempts} attempts"
        doubtful = NumberFinding(ERRORS, "incomplete", told, wanted=counts.next_look(2 * _MOST_ATTEMPTS))
    return doubtful


def _key(mishap: Mishap) -> tuple[object, ...]:
    """Releases word one error in different ways, so the job's own line counts where there is one."""
    first_line = without_incidentals(mishap.message.strip().partition("\n")[0])
    return mishap.program, mishap.exception, own_line(mishap.traceback) or first_line
