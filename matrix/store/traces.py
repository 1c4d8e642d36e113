"""The events of a traced attempt, from the files in the run folder."""

import contextlib
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from matrix.core.probes import Probe
from matrix.rankside.trace_records import EVENTS, NAMES, Event
from matrix.store.probe_files import by_rank_and_time, files_of
from matrix.store.results import Attempt


class RankTrace(NamedTuple):
    events: list[Event]  # in the order in which they ended
    names: dict[int, str]  # of modules and parameters, by their ids


def trace_files(folder: Path | None, attempt: Attempt) -> tuple[tuple[int, Path], ...]:
    """Each rank with its file. Where a rank trains in several processes, that of the first."""
    files = [] if attempt.files_left_out else by_rank_and_time(files_of(folder, attempt, Probe.TRACE, EVENTS))
    return tuple(sorted(dict(reversed(files)).items()))


def read_trace(file: Path) -> RankTrace:
    of_an_event, of_names = _adapters()
    events, names = [], {}
    with file.open("rb") as lines:
        for line in lines:
            with contextlib.suppress(ValidationError):  # the masking of a secret may have spoilt it
                events.append(of_an_event.validate_json(line))
    with contextlib.suppress(OSError, ValidationError):
        names = of_names.validate_json(file.with_suffix(NAMES).read_bytes())
    return RankTrace(events, names)


@cache
def _adapters() -> tuple[TypeAdapter[Event], TypeAdapter[dict[int, str]]]:
    return TypeAdapter(Event), TypeAdapter(dict[int, str])
