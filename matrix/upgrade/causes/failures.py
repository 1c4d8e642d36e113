"""The causes of the errors that a user's job meets on one side alone."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from matrix.core.grouping import grouped
from matrix.core.observation import Mishap
from matrix.core.quoting import gist
from matrix.core.text import without_incidentals
from matrix.diagnosis.origin import origin_of
from matrix.judging.outcomes import crash_of
from matrix.spec.numbers import WORK
from matrix.store.decisions import SEVERITY, RootCause
from matrix.store.results import Attempt, Cause, CellResult
from matrix.upgrade.causes import failure_words, known
from matrix.upgrade.causes.explanation import Explanation, Found
from matrix.upgrade.causes.failure_words import Sighting
from matrix.upgrade.pairs import Comparison

_OF_VERDICTS = ("verdicts", "checkpoints")


class _Failed(NamedTuple):
    cell: CellResult
    attempt: Attempt
    error: Cause


def explain(found: Sequence[Found], comparison: Comparison) -> Iterator[Explanation]:
    blocking = [
        each
        for each in found
        if (each.change.effect != "go" or each.change.waived) and not each.finding.pair.about.built_in
    ]
    sightings = filter(None, map(_sighting, blocking))
    for same in grouped((_identity(each), each) for each in sightings).values():
        same.sort(key=lambda each: (-SEVERITY[each.found.change.effect], each.cell.world_size))
        survived = [each.found.finding.pair for each in same if each.mishap]
        lost_work = [
            each
            for each in blocking
            if (each.finding.metric == WORK or each.finding.is_of_work)
            and any(each.finding.pair is pair for pair in survived)
        ]
        yield Explanation(
            _cause(same, lost_work), [each.change for each in (*(s.found for s in same), *lost_work)]
        )


def _cause(same: list[Sighting], lost_work: list[Found]) -> RootCause:
    first = same[0]
    pair = first.found.finding.pair
    cause = RootCause(
        scenario=first.cell.scenario,
        kind="behaviour",
        rank=None if first.mishap else first.error.rank,  # the ranks' logged errors are pooled
        call=first.origin.call,
        at=first.origin.at,
        summary=failure_words.summary(first),
        evidence=list(failure_words.evidence(same, lost_work)),
        next_step=failure_words.next_step(first),
        stage=first.attempt.stage,
        cell=first.cell.id,
    )
    return known.with_its_entry(cause, pair.old, pair.new, first.error)


def _sighting(found: Found) -> Sighting | None:
    mishap = found.finding.mishap
    failed = _survived(found, mishap) if mishap else _fatal(found)
    return failed and Sighting(found, *failed, origin_of(failed.error, failed.attempt), mishap)


def _survived(found: Found, mishap: Mishap) -> _Failed:
    cell = found.finding.pair.control_first[1]
    halves = (half for each in cell.passing for half in (each, each.writing) if half and half.work)
    attempt = next(half for half in halves if half.work and mishap in half.work.mishaps)
    error = Cause(
        rank=0,
        kind="exception",
        exception=mishap.exception,
        message=mishap.message,
        traceback=mishap.traceback,
    )
    return _Failed(cell, attempt, error)


def _fatal(found: Found) -> _Failed | None:
    pair = found.finding.pair
    change = pair.verdict_change
    if found.change.question not in _OF_VERDICTS:
        return None
    if change.old_never_got_going:
        cell, attempt = pair.old, pair.old.attempts[0]
    elif change.example and change.counts and (change.effect == "no-go" or not change.counts.old_hits):
        cell, attempt = pair.control_first[1], change.example
    else:
        return None
    error = crash_of(attempt) or attempt.cause
    return _Failed(cell, attempt, error) if error and error.kind != "output" else None


def _identity(sighting: Sighting) -> Hashable:
    """What is the same wherever one error shows.

    A library's error is one however many lines meet it. The job's own, and an assertion, are one a line.
    """
    origin, error = sighting.origin, sighting.origin.errors[-1]
    place: Hashable = origin.at
    if sighting.error.kind in ("hang", "timeout"):
        return sighting.cell.scenario, sighting.cell.torch, sighting.error.kind, place
    if error.name != "AssertionError":
        raised_in = origin.beyond and (
            origin.beyond[-1].file.rpartition("-packages/")[2],
            origin.beyond[-1].line,
        )
        place = origin.missing_name or origin.refused_callee or raised_in or place
    words = without_incidentals(gist(error.message, with_cure=False))
    return sighting.cell.scenario, sighting.cell.torch, error.name, words, place
