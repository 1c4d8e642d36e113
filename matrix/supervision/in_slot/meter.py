"""A rank's series, and for a timed rank its pace and its memory along the way."""

import itertools
import statistics
import time
from array import array
from collections.abc import Callable
from typing import Any

from matrix.core.observation import NO_STEP, Pace, Series
from matrix.core.probes import Probe
from matrix.rankside import processes
from matrix.spec.numbers import TRAINING_LOSS
from matrix.supervision.in_slot import usage
from matrix.supervision.in_slot.printed_numbers import STEP, PrintedNumbers, Values, pattern_for
from matrix.supervision.in_slot.process_tree import Process, ProcessTree
from matrix.supervision.orders import RankOrder

_ANY_STEP = ""  # for timing, lines that name a step will do in place of a metric
_FEWEST_STEPS = 3
_SHORTEST_STEP_SECONDS = 0.0005  # values that come faster were kept, and printed in one go
_MEMORY_PARTS, _FEWEST_SAMPLES, _MOST_SAMPLES = 16, 8, 4096
_Found = list[tuple[int, Values, bool]]  # each with its rank, and whether it is from a bar


class Meter:
    def __init__(self, order: RankOrder) -> None:
        self._order, self._metrics = order, dict(order.metrics)
        self._is_timed = Probe.STOPWATCH in order.probes
        self.is_on = bool(order.metrics or self._is_timed)
        self._patterns = {name: pattern_for(name, given) for name, given in order.metrics}
        self._patterns |= {_ANY_STEP: STEP} if self._is_timed else {}
        self._printed: dict[Process | None, PrintedNumbers] = {}  # None: the pipe, which all share
        self._reported: dict[tuple[str, int], Values] = {}
        self._memory: dict[Process, list[tuple[float, int]]] = {}
        self._sampled_at, self._between_samples, self._last_import_at = 0.0, 0.001, 0.0

    def take_output(self, chunk: bytes, tree: ProcessTree, author: Process | None = None) -> None:
        if author is None and self._ranks_speak_for_themselves():
            return
        if author not in self._printed:
            self._printed[author] = PrintedNumbers(self._patterns)
        if self._printed[author].add(chunk):
            self.sample_memory(tree)

    def take_result(self, line: dict[str, Any]) -> None:
        """Take a line of MATRIX_RESULTS."""
        name = str(line["metric"])
        if name in self._metrics and self._metrics[name] is None:
            key = name, int(line.get("rank", self._order.first_rank))
            if key not in self._reported:
                self._reported[key] = Values()
            self._reported[key].add(
                int(line.get("step", NO_STEP)), float(line["value"]), float(line.get("at", 0))
            )

    def sample_memory(self, tree: ProcessTree) -> None:
        if not self._is_timed or (now := time.time()) - self._sampled_at < self._between_samples:
            return
        self._sampled_at = now
        for process in usage.measured(tree):
            if process.connected and not process.ended and (size := processes.memory(process.pid, "VmRSS")):
                self._memory.setdefault(process, []).append((now, size))
                self._last_import_at = now if process.sample.importing else self._last_import_at
        if any(len(samples) > _MOST_SAMPLES for samples in self._memory.values()):
            self._memory = {process: samples[::2] for process, samples in self._memory.items()}
            first = min(samples[0][0] for samples in self._memory.values())
            self._between_samples = 2 * (now - first) / _MOST_SAMPLES

    def finish(self, tree: ProcessTree) -> tuple[tuple[Series, ...], tuple[Pace, ...]]:
        for printed in self._printed.values():
            printed.finish()
        found = {name: self._found(name, tree) for name in self._patterns}
        series = tuple(
            Series(name, rank, values.steps, values.values, from_a_bar, *values.forms())
            for name in self._metrics
            for rank, values, from_a_bar in found[name]
        )
        if not self._is_timed:
            return series, ()
        asked_for = (each for name in found if name != TRAINING_LOSS for _, each, _ in found[name])
        steps = next(filter(_is_a_clock, asked_for), None)
        return series, tuple(self._pace(process, steps) for process in usage.measured(tree))

    def _ranks_speak_for_themselves(self) -> bool:
        own = [printed for author, printed in self._printed.items() if author and author.is_a_rank]
        return all(any(each.in_lines[name] for each in own) for name in self._metrics or self._patterns)

    def _found(self, name: str, tree: ProcessTree) -> _Found:
        """Return a metric's values from the most exact source that has any."""
        reported = {rank: values for (metric, rank), values in self._reported.items() if metric == name}
        if reported:
            is_shared = self._order.rank is None and len(reported) == 1
            return [
                (r, _in_order(reported[r]) if is_shared else reported[r], False) for r in sorted(reported)
            ]
        own = [(tree.rank_of(by), printed) for by, printed in self._printed.items() if by and by.is_a_rank]
        pipe = [(self._order.first_rank, printed) for by, printed in self._printed.items() if by is None]
        if any(printed.in_lines[name] for _, printed in own):
            pipe = []  # it may not have been read to its end

        def gathered(kind: Callable[[PrintedNumbers], dict[str, Values]], from_a_bar: bool = False) -> _Found:
            found: dict[int, Values] = {}
            for rank, printed in own if any(kind(each)[name] for _, each in own) else pipe:
                if values := kind(printed)[name]:  # a command may start its ranks more than once
                    found.setdefault(rank, Values()).extend(values)
            return [(rank, found[rank], from_a_bar) for rank in sorted(found)]

        found = gathered(lambda each: each.in_lines) + gathered(lambda each: each.in_bars, from_a_bar=True)
        # A metric that is only ever printed as a time is one.
        return found if found or name == TRAINING_LOSS else gathered(lambda each: each.as_times)

    def _pace(self, process: Process, steps: Values | None) -> Pace:
        samples = self._memory.get(process, [])
        if steps is None:
            since = max([self._last_import_at, *(group.at for group in process.groups[:1])])
            return Pace(
                process.work_seconds, None, None, _in_parts([size for at, size in samples if at > since])
            )
        sizes = [
            size for at, size in samples if steps.first_at <= at <= steps.last_at + _SHORTEST_STEP_SECONDS
        ]
        return Pace(process.work_seconds, steps.last_at - steps.first_at, _count(steps), _in_parts(sizes))


def _in_order(shared: Values) -> Values:
    """Sort the values by step, since ranks that append to one file do so in any order."""
    if NO_STEP not in shared.steps and len(set(shared.steps)) < len(shared):
        steps, values = zip(*sorted(zip(shared.steps, shared.values, strict=True)), strict=True)
        shared.steps, shared.values = array("q", steps), array("d", values)
    return shared


def _is_a_clock(values: Values) -> bool:
    seconds = values.last_at - values.first_at
    return len(values) >= _FEWEST_STEPS and seconds >= _SHORTEST_STEP_SECONDS * len(values)


def _count(values: Values) -> int:
    """Count the steps. A job may print every tenth, and count from the start in each epoch."""
    numbered = (step for step in values.steps if step != NO_STEP)
    return sum(max(0, after - before) for before, after in itertools.pairwise(numbered)) or len(values) - 1


def _in_parts(sizes: list[int]) -> tuple[int, ...]:
    if len(sizes) < _FEWEST_SAMPLES:
        return ()
    parts = min(_MEMORY_PARTS, len(sizes))
    edges = [len(sizes) * part // parts for part in range(parts + 1)]
    return tuple(statistics.median_low(sizes[start:end]) for start, end in itertools.pairwise(edges))
