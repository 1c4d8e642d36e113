"""The attempts by which time and memory are compared, and what is read from each of them."""

import math
import statistics
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from matrix.store.decisions import Cost, Quantity
from matrix.store.results import Attempt, Timing
from matrix.upgrade.pairs import Comparison, Pair, Stage

if TYPE_CHECKING:
    from matrix.upgrade.watched_steps import WatchedSteps

T = TypeVar("T")
U = TypeVar("U")
Both = tuple[list[T], list[T]]  # the old side's and the target's, one of each for a round


class Reading(NamedTuple):
    quantity: Quantity
    old: list[float]
    new: list[float]
    watched: bool = False

    @property
    def ratio(self) -> float:
        return statistics.geometric_mean(self.new) / statistics.geometric_mean(self.old)


class Rounds:
    """A round is one attempt of each side. Where the sides took turns, only those attempts count."""

    def __init__(self, pair: Pair, stage: Stage, comparison: Comparison) -> None:
        self.pair, self.stage = pair, stage
        self._folders = comparison.before.folder, comparison.after.folder
        backend = comparison.after.run.backends.get(pair.new.backend)
        self.is_on_a_gpu = backend is not None and backend.device == "cuda"
        sides = stage.control, stage.subject
        alone = [[each for each in side if each.alone] for side in sides]
        self.alternated = all(alone)
        # A fork holds less memory, so like is set against like.
        fresh, forked = ([[a for a in side if a.fresh is kind] for side in sides] for kind in (True, False))
        old, new = next((each for each in (alone, fresh, forked) if all(each)), sides)
        self.attempts: Both[Attempt] = old[: len(new)], new[: len(old)]

    @cached_property
    def steps(self) -> "Both[WatchedSteps] | None":
        """None unless every attempt's were watched."""
        if not all(side and all(each.files for each in side) for side in self.attempts):
            return None
        from matrix.upgrade.watched_steps import watched_steps  # numpy is slow to import

        old, new = (
            [watched_steps(folder, each) for each in side]
            for folder, side in zip(self._folders, self.attempts, strict=True)
        )
        return _of_all((old, new), lambda steps: steps)

    def time(self) -> Reading | None:
        if self.steps:
            old, new = ([each.mean for each in side] for side in self.steps)
            return Reading("step_seconds", old, new, watched=True)
        if timings := _of_all(self.attempts, lambda attempt: attempt.timing):
            if printed := _of_all(timings, lambda t: (t.step_seconds or 0) / (t.steps or math.inf)):
                return Reading("step_seconds", *printed)
            if whole := _of_all(timings, lambda timing: timing.work_seconds):
                return Reading("work_seconds", *whole)
        return None

    def memory(self) -> list[Reading]:
        """The host's and then the GPU's, as far as they were measured."""
        host = self._host_memory()
        gpu = _of_all(self.attempts, lambda attempt: float(attempt.peak_gpu_memory or 0))
        if not host:
            return []
        return [host, Reading("peak_gpu_memory", *gpu, watched=host.watched)] if gpu else [host]

    def _host_memory(self) -> Reading | None:
        """A process's peak has what comes and goes within a step, but may be left over from start-up."""
        peaks = _of_all(self.attempts, lambda attempt: float(attempt.peak_memory or 0))
        whole = peaks and Reading("peak_memory", *peaks, watched=bool(self.steps))
        if not self.steps:
            return whole
        old, new = ([float(each.memory or 1) for each in side] for side in self.steps)
        attempts = [*self.attempts[0], *self.attempts[1]]
        at_the_ends = Reading("peak_memory", old, new, watched=True)
        if not whole or not _peaks_in_training(max(attempts, key=lambda each: each.peak_memory or 0)):
            return at_the_ends
        if all(map(_peaks_in_training, attempts)):
            return whole
        # The lower peak is from start-up, so the peaks tell only the least that the change can be.
        return max(whole, at_the_ends, key=lambda reading: abs(math.log(reading.ratio)))

    def memory_along(self) -> Both[Timing] | None:
        if self.steps and (
            watched := _of_all(self.steps, lambda each: each.timing if each.memory_along else None)
        ):
            return watched
        return _of_all(self.attempts, lambda a: a.timing if a.timing and a.timing.memory else None)

    def cost(self, reading: Reading) -> Cost:
        return Cost(
            **self.pair.place_keys,
            stage=self.stage.name,
            quantity=reading.quantity,
            from_=statistics.geometric_mean(reading.old),
            to=statistics.geometric_mean(reading.new),
            watched=reading.watched,
            rounds=len(reading.old),
            alternated=self.alternated,
        )


def _peaks_in_training(attempt: Attempt) -> bool:
    rank = max(attempt.ranks, key=lambda each: each.peak_memory or 0)
    # The kernel's counts are a little inexact, so the same peak may be read twice with two results.
    return (rank.peak_memory or 0) > 1.01 * (rank.start_up_memory or math.inf)


def _of_all(sides: Sequence[Sequence[T]], read: Callable[[T], U | None]) -> Both[U] | None:
    """Read something from every attempt of both sides, or return None if one lacks it."""
    old, new = ([value for value in map(read, side) if value] for side in sides)
    return (old, new) if len(old) == len(sides[0]) and len(new) == len(sides[1]) and old else None
