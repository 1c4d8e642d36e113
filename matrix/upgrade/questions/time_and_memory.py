"""Is the target slower or larger than a limit allows? It is judged in rounds, where the sides take turns."""

import itertools
import statistics
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from matrix.core.probes import Probe, Probes
from matrix.core.text import bytes_in_words
from matrix.spec.numbers import PEAK_MEMORY, SECONDS
from matrix.store.decisions import Cost, Decision, Quantity
from matrix.store.results import Attempt, Timing
from matrix.upgrade.costs import costs_of
from matrix.upgrade.pairs import CheckpointFlow, Comparison, Pair, Stage
from matrix.upgrade.question import Answer, Caveat, Finding, NotCovered, Question, not_compared, of_a_number
from matrix.upgrade.sides import differing_builds
from matrix.upgrade.statistics import intervals

if TYPE_CHECKING:  # a report has no need of it
    from matrix.spec.scenario import Scenario

_FEWEST_ROUNDS, _MOST_ROUNDS = 3, 20
_CONFIDENCE = 0.95
_RUNS_AHEAD = 10  # a leak blocks if it would pass the limit in a run so many times as long
_HEALTHY_BYTES_A_STEP = 32 << 10  # a sound job's allocator grows by nearly this for hundreds of steps
_QUARTERS = 4


def probes(scenario: "Scenario") -> Probes:
    return {Probe.STOPWATCH: {}} if scenario.definition.is_gated else {}


def answer(comparison: Comparison) -> Iterator[Answer]:
    gated = [each for pair in comparison.pairs if pair.about.is_gated for each in _gates(pair)]
    costs = [each for each in gated if isinstance(each, Cost)]
    yield from gated
    yield from costs_of(comparison.pairs, costs)
    if any(cost.quantity == "peak_memory" and cost.leak is None for cost in costs):
        yield NotCovered("leaks (the job is too short, or prints too few steps)")
    measured = {"memory" if cost.is_memory else "speed" for cost in costs}
    if others := [kind for kind in ("speed", "memory") if kind not in measured]:
        yield NotCovered(" and ".join(others))
    if not all(cost.alternated for cost in costs):
        yield Caveat("the sides did not take turns, so a change of speed may be the machine's")
    if costs and (sources := differing_builds(comparison.before, comparison.after, "source")):
        yield Caveat(
            f"the old side's build is from {sources[0]} and the target's from {sources[1]}, "
            "so a change of time or memory may be the build's (--source picks one for both)"
        )


def _gates(pair: Pair) -> Iterator[Answer]:
    if pair.new.part_of:
        return
    limits = {SECONDS: pair.about.max_slowdown, PEAK_MEMORY: pair.about.max_memory_growth}
    yield from not_compared(pair, [name for name, limit in limits.items() if limit is not None])
    for stage in pair.stages if pair.flow in (CheckpointFlow.PLAIN, CheckpointFlow.OWN) else ():
        rounds = _Rounds(pair, stage)
        if (limit := limits[SECONDS]) is not None:
            yield from rounds.time(limit)
        if (limit := limits[PEAK_MEMORY]) is not None:
            yield from rounds.memory(limit)


class _Rounds:
    def __init__(self, pair: Pair, stage: Stage) -> None:
        self._pair, self._stage = pair, stage
        alone = [[each for each in side if each.alone] for side in (stage.control, stage.subject)]
        self._alternated = all(alone)
        old, new = alone if self._alternated else (stage.control, stage.subject)
        self._old, self._new = old[: len(new)], new[: len(old)]

    def time(self, limit: float) -> tuple[Answer, ...]:
        timings = [each.timing for each in self._old + self._new if each.timing]
        if len(timings) == 2 * len(self._old):
            if all(each.step_seconds for each in timings):
                return self._gate(SECONDS, "step_seconds", limit, _seconds_a_step)
            if all(each.work_seconds for each in timings):
                return self._gate(SECONDS, "work_seconds", limit, _work_seconds)
        return (self._unmeasured(SECONDS, "time", "--max-slowdown"),)

    def memory(self, limit: float) -> Iterator[Answer]:
        attempts = self._old + self._new
        if not all(each.peak_memory for each in attempts):
            yield self._unmeasured(PEAK_MEMORY, "memory", "--max-memory-growth")
            return
        yield from self._with_leak(*self._gate(PEAK_MEMORY, "peak_memory", limit, lambda a: a.peak_memory))
        if all(each.peak_gpu_memory for each in attempts):
            yield from self._gate(PEAK_MEMORY, "peak_gpu_memory", limit, lambda a: a.peak_gpu_memory)

    def _finding(self, metric: str, effect: Decision, detail: str, is_clear: bool) -> Finding:
        rounds = _FEWEST_ROUNDS if is_clear and self._alternated else _MOST_ROUNDS
        return replace(of_a_number(self._pair, metric, effect, detail, rounds), in_turns=True)

    def _unmeasured(self, metric: str, what: str, flag: str) -> Finding:
        detail = f"its {what} was not measured. Use qualify, or make both runs with {flag} and --repeat 5"
        return self._finding(metric, "incomplete", detail, is_clear=True)

    def _in_words(self, cost: Cost) -> str:
        return cost.in_words(self._pair.old.torch, self._pair.new.torch)

    def _gate(
        self, metric: str, quantity: Quantity, limit: float, read: Callable[[Attempt], float | None]
    ) -> tuple[Finding, Cost]:
        old, new = ([read(each) or 0.0 for each in side] for side in (self._old, self._new))
        ratio = intervals.ratio(old, new, _CONFIDENCE)
        effect: Decision = (
            "no-go" if ratio.low > 1 + limit else "go" if ratio.high <= 1 + limit else "incomplete"
        )
        cost = Cost(
            **self._pair.place_keys,
            stage=self._stage.name,
            quantity=quantity,
            from_=statistics.geometric_mean(old),
            to=statistics.geometric_mean(new),
            ratio=ratio.value,
            interval=(ratio.low, ratio.high) if len(old) > 1 else None,
            rounds=len(old),
            alternated=self._alternated,
            limit=limit,
            effect=effect,
        )
        detail = self._in_words(cost)
        if effect == "incomplete":
            way_out = (
                "Run it for longer or on a quieter machine" if self._alternated else "Give both runs --repeat"
            )
            detail += f". That is too noisy to judge. {way_out}, or raise the limit"
        return self._finding(metric, effect, detail, is_clear=effect != "incomplete"), cost

    def _with_leak(self, finding: Finding, cost: Cost) -> tuple[Finding, Cost]:
        old, new = (
            [a.timing for a in side if a.timing and a.timing.memory] for side in (self._old, self._new)
        )
        if not len(old) == len(new) == len(self._old):
            return finding, cost
        was, now = ([_steady_growth(each) for each in side] for side in (old, new))
        more = intervals.mean([after - before for before, after in zip(was, now, strict=True)], _CONFIDENCE)
        steps = min(each.steps or 0 for each in old + new)
        room = (cost.limit or 0) * cost.from_
        bar = max(room / _RUNS_AHEAD, min(room / 2, _HEALTHY_BYTES_A_STEP * steps), cost.from_ / 200)
        cost.leak, cost.memory = more.low > bar, (old[-1].memory, new[-1].memory)
        if more.value <= bar:
            plateau = ". It is a higher plateau, and no leak" if finding.effect == "no-go" else ""
            return replace(finding, detail=f"{finding.detail}{plateau}"), cost
        rates = [
            f"{_rate(statistics.fmean(growth), steps, new[-1])} on {cell.torch}"
            for growth, cell in ((now, self._pair.new), (was, self._pair.old))
        ]
        word = "It leaks" if cost.leak else "It may leak"
        detail = f"{self._in_words(cost)}. {word}: it grows steadily by {rates[0]}, against {rates[1]}"
        cost.effect = "no-go" if cost.leak or finding.effect == "no-go" else "incomplete"
        return self._finding(PEAK_MEMORY, cost.effect, detail, is_clear=cost.leak), cost


def _work_seconds(attempt: Attempt) -> float | None:
    return attempt.timing.work_seconds if attempt.timing else None


def _seconds_a_step(attempt: Attempt) -> float | None:
    timing = attempt.timing
    return timing.step_seconds / timing.steps if timing and timing.step_seconds and timing.steps else None


def _steady_growth(timing: Timing) -> float:
    """Over the whole time, at the rate of its slowest stretch. A jump or a plateau has none."""
    sizes, count = timing.memory, len(timing.memory)
    parts = [range(count * part // _QUARTERS, count * (part + 1) // _QUARTERS) for part in range(_QUARTERS)]
    points = [(statistics.fmean(part), statistics.median(sizes[at] for at in part)) for part in parts]
    slopes = (
        (size - before) / (at - earlier) for (earlier, before), (at, size) in itertools.pairwise(points)
    )
    return max(0.0, min(slopes)) * (count - 1)


def _rate(growth: float, steps: int, timing: Timing) -> str:
    if steps:
        return f"{bytes_in_words(growth / steps)} a step"
    return f"{bytes_in_words(growth / (timing.work_seconds or 1))} a second"


QUESTION = Question("time_and_memory", "Numbers that changed", answer, probes)
