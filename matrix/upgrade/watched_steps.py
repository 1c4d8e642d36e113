"""The time and the memory of an attempt's watched steps, without those that warm up."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from matrix.store.results import Attempt, Timing
from matrix.store.training import Rows, read_training

_FEWEST_WARM_UP, _MOST_WARM_UP = 2, 10  # a fifth of the steps: DDP rebuilds its buckets, and code compiles
_FEWEST_TIMED = 3
_MEMORY_PARTS, _FEWEST_SAMPLES = 16, 8


class WatchedSteps(NamedTuple):
    """Times are in seconds a step. Each number is that of the rank where it is highest."""

    steps: int
    last: int  # its number
    mean: float
    median: float
    fastest: float  # the first decile, which other processes disturb least
    cpu: float  # without the longest step, which may have compiled or saved something
    queued: float  # for a core, behind other processes
    memory: int  # the most that was resident at the end of a step
    memory_along: list[int]  # of the rank that grew most. Empty: there are too few steps

    @property
    def timing(self) -> Timing:
        seconds = self.mean * self.steps
        return Timing(work_seconds=seconds, step_seconds=seconds, steps=self.steps, memory=self.memory_along)


def watched_steps(folder: Path | None, attempt: Attempt) -> WatchedSteps | None:
    """None if nothing was watched, or too few steps to time."""
    crowding = max((rank.crowding or 0 for rank in attempt.ranks), default=0)
    ranks = [
        steps for rows in read_training(folder, attempt).values() if (steps := _of_a_rank(rows, crowding))
    ]
    if not ranks:
        return None
    along = (each.memory_along for each in ranks if each.memory_along)
    return WatchedSteps._make(
        [
            *(max(numbers) for numbers in zip(*(each[:-1] for each in ranks), strict=True)),
            max(along, key=lambda sizes: sizes[-1] - sizes[len(sizes) // 2], default=[]),
        ]
    )


def _of_a_rank(rows: Rows, crowding: float) -> WatchedSteps | None:
    ends = rows[np.append(np.diff(rows["step"]) != 0, True)]  # a step ends with its last optimizer
    processes = [_warm(ends[ends["process"] == number]) for number in np.unique(ends["process"])]
    steps, seconds, cpu = (
        np.concatenate([np.diff(each[field]) for each in processes])
        for field in ("step", "at", "cpu_seconds")
    )
    if len(steps) < _FEWEST_TIMED or seconds.sum() <= 0:
        return None
    fastest, median = np.quantile(seconds / steps, [0.1, 0.5]).tolist()
    count = int(steps.sum())
    return WatchedSteps(
        steps=count,
        last=int(ends["step"][-1]),
        mean=float(seconds.sum()) / count,
        median=median,
        fastest=fastest,
        cpu=float((cpu.sum() - cpu.max()) / (count - steps[cpu.argmax()])),
        queued=crowding * float(cpu.sum()) / count,
        memory=int(rows["memory"].max()),
        memory_along=_memory_along(max(processes, key=len)),
    )


def _warm(ends: Rows) -> Rows:
    count = ends["step"][-1] - ends["step"][0] + 1
    return ends[int(np.clip(count // 5, _FEWEST_WARM_UP, _MOST_WARM_UP)) - 1 :]


def _memory_along(ends: Rows) -> list[int]:
    if len(ends) < _FEWEST_SAMPLES:
        return []
    # Late rows are thinned, and would otherwise squeeze the end of the run.
    evenly = np.linspace(float(ends["step"][0]), float(ends["step"][-1]), len(ends))
    sizes = np.interp(evenly, ends["step"], ends["memory"])
    return [int(np.median(part)) for part in np.array_split(sizes, min(_MEMORY_PARTS, len(sizes)))]
