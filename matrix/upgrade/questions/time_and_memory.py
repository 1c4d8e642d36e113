"""Whether the target is slower or larger than a limit allows, from rounds in which the sides take turns."""

import itertools
import statistics
from collections.abc import Callable

from matrix.core.text import bytes_in_words
from matrix.spec.numbers import PEAK_MEMORY, SECONDS
from matrix.store.decisions import Cost, Decision, Quantity
from matrix.store.results import Attempt, Timing
from matrix.upgrade.measures import NumberFinding, Stage, place_keys, stages_of
from matrix.upgrade.pairs import CheckpointFlow, Pair
from matrix.upgrade.statistics import intervals

LOOKS = (3, 5, 8, 12, 20)  # rounds
_CONFIDENCE = 0.95
_RUNS_AHEAD = 10  # a leak blocks if it would pass the limit in a run so many times as long
_HEALTHY_BYTES_A_STEP = 32 << 10  # a sound job's allocator grows by nearly this for hundreds of steps
_QUARTERS = 4
Gated = list[tuple[NumberFinding, Cost | None]]


def compare_costs(pairing: Pair) -> Gated:
    about, found = pairing.about, Gated()
    if pairing.way in (CheckpointFlow.PLAIN, CheckpointFlow.OWN) and not pairing.new.part_of:
        for stage in stages_of(pairing):
            rounds = _Rounds(pairing, stage)
            found += [] if about.max_slowdown is None else rounds.time(about.max_slowdown)
            found += [] if about.max_memory_growth is None else rounds.memory(about.max_memory_growth)
    return found


def rounds_run(pairing: Pair) -> int:
    return min(sum(attempt.alone for attempt in cell.attempts) for cell in (pairing.old, pairing.new))


class _Rounds:
    def __init__(self, pairing: Pair, stage: Stage) -> None:
        self._pairing, self._stage = pairing, stage
        alone = [[each for each in side if each.alone] for side in (stage.control, stage.subject)]
        self._alternated = all(alone)
        old, new = alone if self._alternated else (stage.control, stage.subject)
        self._old, self._new = old[: len(new)], new[: len(old)]
        self._next_look = next((look for look in LOOKS if rounds_run(pairing) < look), 0)

    def time(self, limit: float) -> Gated:
        timings = [each.timing for each in self._old + self._new if each.timing]
        if len(timings) == 2 * len(self._old):
            if all(each.step_seconds for each in timings):
                return [self._gate(SECONDS, "step_seconds", limit, _seconds_a_step)]
            if all(each.work_seconds for each in timings):
                return [self._gate(SECONDS, "work_seconds", limit, _work_seconds)]
        return [(self._unmeasured(SECONDS, "time", "--max-slowdown"), None)]

    def memory(self, limit: float) -> Gated:
        attempts = self._old + self._new
        if not all(each.peak_memory for each in attempts):
            return [(self._unmeasured(PEAK_MEMORY, "memory", "--max-memory-growth"), None)]
        found: Gated = [
            self._with_leak(*self._gate(PEAK_MEMORY, "peak_memory", limit, lambda a: a.peak_memory))
        ]
        if all(each.peak_gpu_memory for each in attempts):
            found.append(self._gate(PEAK_MEMORY, "peak_gpu_memory", limit, lambda a: a.peak_gpu_memory))
        return found

    def _unmeasured(self, metric: str, what: str, flag: str) -> NumberFinding:
        detail = f"its {what} was not measured. Use qualify, or make both runs with {flag} and --repeat 5"
        return NumberFinding(metric, "incomplete", detail, wanted=0 if self._alternated else self._next_look)

    def _gate(
        self, metric: str, quantity: Quantity, limit: float, read: Callable[[Attempt], float | None]
    ) -> tuple[NumberFinding, Cost]:
        old, new = ([read(each) or 0.0 for each in side] for side in (self._old, self._new))
        ratio = intervals.ratio(old, new, _CONFIDENCE)
        effect: Decision = (
            "no-go" if ratio.low > 1 + limit else "go" if ratio.high <= 1 + limit else "incomplete"
        )
        cost = Cost(
            **place_keys(self._pairing.new),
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
        detail = cost.in_words()
        if effect == "incomplete":
            way_out = (
                "Run it for longer or on a quieter machine" if self._alternated else "Give both runs --repeat"
            )
            detail += f". That is too noisy to judge. {way_out}, or raise the limit"
        is_settled = self._alternated and effect != "incomplete" and rounds_run(self._pairing) >= LOOKS[0]
        return NumberFinding(metric, effect, detail, wanted=0 if is_settled else self._next_look), cost

    def _with_leak(self, finding: NumberFinding, cost: Cost) -> tuple[NumberFinding, Cost]:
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
        cost = cost.model_copy(update={"leak": more.low > bar, "memory": (old[-1].memory, new[-1].memory)})
        if more.value <= bar:
            plateau = ". It is a higher plateau, and no leak" * (finding.effect == "no-go")
            return NumberFinding(
                PEAK_MEMORY, finding.effect, finding.detail + plateau, wanted=finding.wanted
            ), cost
        rates = [_rate(statistics.fmean(growth), steps, new[-1]) for growth in (now, was)]
        word = "It leaks" if cost.leak else "It may leak"
        detail = f"{cost.in_words()}. {word}: it grows steadily by {rates[0]}, against {rates[1]} before"
        cost.effect = "no-go" if cost.leak or finding.effect == "no-go" else "incomplete"
        is_settled = cost.leak and rounds_run(self._pairing) >= LOOKS[0]
        return NumberFinding(
            PEAK_MEMORY, cost.effect, detail, wanted=0 if is_settled else self._next_look
        ), cost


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
