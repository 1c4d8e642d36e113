"""What a profiled trial found on each rank, from the files in the run folder."""

from pathlib import Path
from typing import Literal

from matrix.core.probes import Probe
from matrix.store.probe_files import files_of
from matrix.store.results import Attempt, Record


class Site(Record):
    """An outermost call at one place in the job, or the time there between such calls."""

    kind: Literal["operator", "waiting", "outside"]
    call: str | None
    at: str | None
    source: str
    module: str | None
    package: str | None  # whose Python code ran, outside the operators


class TimeSpent(Site):
    seconds: float  # a step


class MemoryHeld(Site):
    on_the_host: bool
    peak: int  # its bytes, when the profiled steps held most
    kept: float  # bytes a step that were never freed


class Setback(Record):
    """Of torch.compile."""

    kind: Literal["graph break", "recompilation"]
    at: str | None
    function: str
    count: int
    reason: str


class RankProfile(Record):
    rank: int
    why_not: str | None = None
    steps: int = 0
    seconds: float = 0.0  # a step
    times: list[TimeSpent] = []
    memory: list[MemoryHeld] = []
    setbacks: list[Setback] = []


def read_profiles(folder: Path | None, attempt: Attempt) -> dict[int, RankProfile]:
    """Where a rank trains in several processes, the first speaks for it."""
    try:
        files = files_of(folder, attempt, Probe.PROFILE, ".json")
        profiles = [RankProfile.model_validate_json(file.read_bytes()) for file in files]
    except (OSError, ValueError):
        return {}
    return {each.rank: each for each in reversed(profiles)}
