"""How far a run has come, as it tells whoever started it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from matrix.core.verdicts import Verdict


@dataclass(frozen=True)
class Progress:
    folder: Path
    seconds: float
    total: int  # cells so far; it grows when a suite names its tests, or a cell runs again
    verdicts: dict[Verdict, int]  # of the finished ones
    seconds_left: float | None  # for that total, at the pace so far
    waiting_for: str | None  # the cell that has run for longest, and its latest line
    message: str | None = None  # news, which is told once

    @property
    def done(self) -> int:
        return sum(self.verdicts.values())


Listener = Callable[[Progress], None]
