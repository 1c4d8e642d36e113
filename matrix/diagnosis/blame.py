"""Which of a job's incidents was the cause, and which only followed from it."""

import re
from collections import defaultdict, deque
from collections.abc import Sequence
from enum import IntEnum

from matrix.core.observation import REPORTS_OF_A_CHILD
from matrix.diagnosis.joblog.incident import Incident
from matrix.diagnosis.peer_errors import GAVE_UP_WAITING, PEER_IS_GONE

STOPS = ("SIGTERM", "SIGHUP", "SIGINT")
_LAUNCHER = re.compile(r"torch/distributed/(run|launch)\.py")
_AT_TEARDOWN = "terminate called without an active exception"
_MOST_ERRORS = 16  # that one ending is held against


class Part(IntEnum):
    """What an incident was in the job's failure. The lowest is the likeliest cause."""

    OWN = 0
    WAITED = 1  # for a peer, or until someone stopped the job
    CONSEQUENCE = 2
    STOPPED = 3
    REPORT = 4


Parts = dict[Incident, Part]


def parts_of(incidents: Sequence[Incident]) -> Parts:
    parts = {incident: _part(incident) for incident in incidents}
    errors = [each for each in incidents if each.form == "error" and parts[each] is not Part.REPORT]
    by_rank: dict[int | None, deque[Incident]] = defaultdict(lambda: deque(maxlen=_MOST_ERRORS))
    for each in errors:
        by_rank[each.rank].append(each)
    for ending in (each for each in incidents if each.form == "ending"):
        near = errors[-_MOST_ERRORS:] if ending.rank is None else [*by_rank[ending.rank], *by_rank[None]]
        if error := _error_confirmed_by(ending, near, parts):
            error.rank = ending.rank if error.rank is None else error.rank
            error.signal, error.is_fatal, parts[ending] = error.signal or ending.signal, True, Part.REPORT
    has_begun, ended = False, set()
    # Ranks that abort together write into each other's last words, which then count as one error.
    aborted = any(each.signal == "SIGABRT" for each in errors)
    for each, part in parts.items():
        is_an_aftermath = each.form == "ending" and has_begun and not each.is_blamed
        is_an_aftermath |= each.form == "ending" and each.signal == "SIGABRT" and aborted
        if part is Part.OWN and (is_an_aftermath or (each.rank, each.burst) in ended):
            parts[each] = Part.STOPPED
        has_begun = has_begun or (
            part <= Part.WAITED and (each.is_fatal or each.burst == incidents[-1].burst)
        )
        if each.rank is not None and each.form == "error" and each.is_fatal and part <= Part.WAITED:
            ended.add((each.rank, each.burst))
    return parts


def first_of(parts: Parts) -> Incident:
    """Pick the cause. A failure after which the job went on was not it, unless nothing else is known."""
    fatal = [each.burst for each, part in parts.items() if each.is_fatal and part <= Part.WAITED]
    since = min(fatal, default=0)
    return min(
        (each for each in parts if each.burst >= since),
        key=lambda each: (
            parts[each],
            each.burst if fatal else -each.burst,
            not (each.form == "ending" and each.is_blamed),
            each.form == "ending" and each.rank is None,
            not each.is_fatal,
        ),
    )


def lost_a_peer(incident: Incident) -> bool:
    """Whether torch lost a connection. A job's own, as to a bucket or a database, raises another class."""
    is_torchs = (incident.exception or "RuntimeError").startswith(("RuntimeError", "Dist"))
    return is_torchs and bool(PEER_IS_GONE.search(" ".join(incident.text.split())))


def _part(incident: Incident) -> Part:
    text = " ".join(incident.text.split())
    is_the_launchers = not text and any(_LAUNCHER.search(frame.file) for frame in incident.frames)
    if incident.exception in REPORTS_OF_A_CHILD or is_the_launchers:
        return Part.REPORT
    if incident.signal in STOPS:
        return Part.WAITED if incident.rank is None or incident.is_blamed else Part.STOPPED
    if (
        incident.form == "waiting"
        or incident.exception == "KeyboardInterrupt"
        or GAVE_UP_WAITING.search(text)
    ):
        return Part.WAITED
    return Part.CONSEQUENCE if lost_a_peer(incident) or _AT_TEARDOWN in text else Part.OWN


def _error_confirmed_by(ending: Incident, errors: list[Incident], parts: Parts) -> Incident | None:
    """Find the error of which this exit code or abort is only the end, and so says nothing new."""

    def may_be_its(error: Incident) -> bool:
        if None not in (error.rank, ending.rank) or ending.rank is None:
            return ending.rank in (None, error.rank)
        # An exception leaves its process with 1.
        return error.signal == ending.signal and (parts[error] is Part.OWN or ending.exit_code in (None, 1))

    candidates = filter(may_be_its, errors) if ending.signal in (None, "SIGABRT") else ()
    return min(candidates, key=lambda e: (e.rank is None, not e.is_fatal, -e.burst, parts[e]), default=None)
