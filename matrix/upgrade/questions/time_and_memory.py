"""Is the target slower or larger? A large and sure change is named, and one beyond a limit blocks."""

import itertools
import statistics
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from matrix.core.probes import Probe, Probes
from matrix.core.text import bytes_in_words
from matrix.core.verdicts import Decision
from matrix.spec.numbers import PEAK_MEMORY, SECONDS
from matrix.store.decisions import Cost
from matrix.store.results import Timing
from matrix.upgrade import large_changes
from matrix.upgrade.costs import costs_of
from matrix.upgrade.pairs import CheckpointFlow, Comparison, Pair
from matrix.upgrade.question import Answer, Caveat, Finding, NotCovered, Question, not_compared, of_a_number
from matrix.upgrade.rounds import Reading, Rounds
from matrix.upgrade.sides import differing_builds
from matrix.upgrade.statistics import intervals

if TYPE_CHECKING:  # a report has no need of it
    from matrix.spec.scenario import Scenario

_FEWEST_ROUNDS, _MOST_ROUNDS = 3, 20
_UNASKED_ROUNDS, _UNASKED_SECONDS = (
    5,
    120,
)  # without a limit: the most rounds, and the longest attempt to repeat
_FLAGS = {False: "--max-slowdown", True: "--max-memory-growth"}  # by whether it is about memory
_CONFIDENCE = 0.95
_RUNS_AHEAD = 10  # a leak blocks if it would pass the limit in a run so many times as long
_HEALTHY_BYTES_A_STEP = 32 << 10  # a sound job's allocator grows by nearly this for hundreds of steps
_QUARTERS = 4


def probes(scenario: "Scenario") -> Probes:
    return {Probe.STOPWATCH: {}} if scenario.definition.is_gated else {}


def answer(comparison: Comparison) -> Iterator[Answer]:
    answers = [each for pair in comparison.pairs if not pair.new.part_of for each in _of(pair, comparison)]
    costs = [each for each in answers if isinstance(each, Cost)]
    totals = list(costs_of(comparison.pairs, costs))
    yield from (*answers, *totals)
    gated = [cost for cost in costs if cost.limit is not None]
    if any(cost.quantity == "peak_memory" and cost.leak is None for cost in gated):
        yield NotCovered("leaks (the job is too short, or prints too few steps)")
    measured = {"memory" if cost.is_memory else "speed" for cost in gated}
    if others := [kind for kind in ("speed", "memory") if kind not in measured]:
        yield NotCovered(" and ".join(others))
    if not all(cost.alternated for cost in gated):
        yield Caveat("the sides did not take turns, so a change of speed may be the machine's")
    worse = [cost for cost in costs + totals if cost.changed and cost.to > cost.from_ and cost.effect == "go"]
    for cost in worse:
        how = "needs more memory" if cost.is_memory else "is slower"
        words = cost.in_words(comparison.before.name, comparison.after.name)
        way = f". {_FLAGS[cost.is_memory]} would block that" if cost.limit is None else ""
        yield Caveat(f"{cost.scenario} {how} on the target: {words}{way}")
    if (gated or worse) and (sources := differing_builds(comparison.before, comparison.after, "source")):
        yield Caveat(
            f"the old side's build is from {sources[0]} and the target's from {sources[1]}, "
            "so a change of time or memory may be the build's (--source picks one for both)"
        )


def _of(pair: Pair, comparison: Comparison) -> Iterator[Answer]:
    about = pair.about
    if not (about.is_gated or about.training):
        return
    limits = {SECONDS: about.max_slowdown, PEAK_MEMORY: about.max_memory_growth}
    yield from not_compared(pair, [name for name, limit in limits.items() if limit is not None])
    for stage in pair.stages if pair.flow in (CheckpointFlow.PLAIN, CheckpointFlow.OWN) else ():
        rounds = Rounds(pair, stage, comparison)
        if about.max_slowdown is not None:
            yield from _Gate(rounds, SECONDS, about.max_slowdown).time()
        else:
            yield from _time_without_a_limit(rounds)
        if about.max_memory_growth is not None:
            yield from _Gate(rounds, PEAK_MEMORY, about.max_memory_growth).memory()
        elif rounds.steps:
            for reading in rounds.memory():
                changed = large_changes.memory_changed(reading.old, reading.new)
                update = {"ratio": reading.ratio, "changed": True} if changed else {}
                yield rounds.cost(reading).model_copy(update=update)


def _time_without_a_limit(rounds: Rounds) -> Iterator[Answer]:
    """Only rounds in turns make a change sure, and they are asked for only where it looks large."""
    if not (rounds.steps and (reading := rounds.time())):
        return
    cost, pair = rounds.cost(reading), rounds.pair
    if rounds.alternated and len(reading.old) >= _FEWEST_ROUNDS and large_changes.is_large(reading.ratio):
        ratio = intervals.ratio(reading.old, reading.new, _CONFIDENCE)
        if large_changes.time_changed(ratio):
            cost.ratio, cost.interval, cost.changed = ratio.value, (ratio.low, ratio.high), True
    yield cost
    if cost.changed or not large_changes.time_may_have_changed(*rounds.steps):
        return
    if cost.to > cost.from_:
        words = cost.in_words(pair.old.torch, pair.new.torch)
        yield Caveat(
            f"{cost.scenario} may be slower on the target, or the machine was busier: {words}. "
            f"`matrix qualify` with {_FLAGS[False]} measures it with care"
        )
    if all(each.seconds <= _UNASKED_SECONDS for side in rounds.attempts for each in side):
        yield replace(of_a_number(pair, SECONDS, "go", "", _UNASKED_ROUNDS), in_turns=True)


class _Gate:
    def __init__(self, rounds: Rounds, metric: str, limit: float) -> None:
        self._rounds, self._pair, self._metric, self._limit = rounds, rounds.pair, metric, limit

    def time(self) -> tuple[Answer, ...]:
        reading = self._rounds.time()
        return self._judge(reading) if reading else (self._unmeasured(is_memory=False),)

    def memory(self) -> Iterator[Answer]:
        if not (readings := self._rounds.memory()):
            yield self._unmeasured(is_memory=True)
        elif self._rounds.is_on_a_gpu and all(each.quantity != "peak_gpu_memory" for each in readings):
            detail = (
                "its GPU memory was not measured in every attempt. torch's allocator is asked as a rank's "
                "script ends, so let it end without os._exit"
            )
            yield self._finding("incomplete", detail, is_clear=True)
        for reading in readings:
            judged = self._judge(reading)
            yield from self._with_leak(*judged) if reading.quantity == "peak_memory" else judged

    def _finding(self, effect: Decision, detail: str, is_clear: bool) -> Finding:
        rounds = _FEWEST_ROUNDS if is_clear and self._rounds.alternated else _MOST_ROUNDS
        return replace(of_a_number(self._pair, self._metric, effect, detail, rounds), in_turns=True)

    def _unmeasured(self, is_memory: bool) -> Finding:
        what, flag = "memory" if is_memory else "time", _FLAGS[is_memory]
        detail = f"its {what} was not measured. Use qualify, or make both runs with {flag} and --repeat 5"
        return self._finding("incomplete", detail, is_clear=True)

    def _in_words(self, cost: Cost) -> str:
        return cost.in_words(self._pair.old.torch, self._pair.new.torch)

    def _judge(self, reading: Reading) -> tuple[Finding, Cost]:
        ratio, bar = intervals.ratio(reading.old, reading.new, _CONFIDENCE), 1 + self._limit
        cost = self._rounds.cost(reading)
        cost.effect = "no-go" if ratio.low > bar else "go" if ratio.high <= bar else "incomplete"
        cost.ratio, cost.limit = ratio.value, self._limit
        cost.interval = (ratio.low, ratio.high) if len(reading.old) > 1 else None
        if cost.is_memory:
            cost.changed = large_changes.memory_changed(reading.old, reading.new)
        else:
            cost.changed = cost.alternated and large_changes.time_changed(ratio)
        detail = self._in_words(cost)
        if cost.effect == "incomplete":
            way_out = (
                "Run it for longer or on a quieter machine" if cost.alternated else "Give both runs --repeat"
            )
            detail += f". That is too noisy to judge. {way_out}, or raise the limit"
        return self._finding(cost.effect, detail, is_clear=cost.effect != "incomplete"), cost

    def _with_leak(self, finding: Finding, cost: Cost) -> tuple[Finding, Cost]:
        if not (timings := self._rounds.memory_along()):
            return finding, cost
        old, new = timings
        was, now = ([_steady_growth(each) for each in side] for side in (old, new))
        more = intervals.mean([after - before for before, after in zip(was, now, strict=True)], _CONFIDENCE)
        steps = min(each.steps or 0 for each in old + new)
        room = self._limit * cost.from_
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
        return self._finding(cost.effect, detail, is_clear=cost.leak), cost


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
