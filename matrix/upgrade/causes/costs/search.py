"""Ask for a profile of each side where the target costs more, and make a cause of the two."""

from collections.abc import Iterator, Sequence
from typing import Any

from matrix.core.grouping import grouped
from matrix.core.verdicts import Verdict
from matrix.spec.numbers import PEAK_MEMORY, SECONDS
from matrix.store.decisions import Cost, RootCause
from matrix.store.profiles import RankProfile, read_profiles
from matrix.store.results import Attempt, CellResult, Trial
from matrix.upgrade.causes.costs import accounting, words
from matrix.upgrade.causes.explanation import Explanation, Found
from matrix.upgrade.evidence import Manner, Request
from matrix.upgrade.pairs import CheckpointFlow, Comparison, Pair
from matrix.upgrade.rounds import Rounds
from matrix.upgrade.sides import Side

_MOST_STEPS, _FEWEST_STEPS = 4, 2


def explain(
    found: Sequence[Found], costs: Sequence[Cost], comparison: Comparison
) -> Iterator[Explanation | Request]:
    """A job's worst slowdown, and its worst growth of memory, speak for those at other world sizes."""
    worse = (cost for cost in costs if cost.effect == "no-go" or (cost.changed and cost.to > cost.from_))
    for alike in grouped(((cost.scenario, cost.is_memory), cost) for cost in worse).values():
        cost = max(alike, key=lambda each: (each.effect == "no-go", each.to / each.from_))
        if not (pair := next((each for each in comparison.pairs if _is_of(cost, each)), None)):
            continue
        metric = PEAK_MEMORY if cost.is_memory else SECONDS
        changes = [
            change
            for finding, change in found
            if (change.scenario, change.metric, finding.effect) == (cost.scenario, metric, "no-go")
        ]
        search = _Search(cost, pair, comparison)
        yield from search.requests()
        if changes or search.was_tried:
            cause = RootCause(scenario=cost.scenario, stage=cost.stage, cell=pair.new.id, **search.result())
            yield Explanation(cause, changes)


def _is_of(cost: Cost, pair: Pair) -> bool:
    is_measured = pair.flow in (CheckpointFlow.PLAIN, CheckpointFlow.OWN) and not pair.new.part_of
    if pair.new.scenario != cost.scenario or pair.about.built_in or not is_measured:
        return False
    return pair.place_keys.items() <= dict(cost).items() and cost.stage in (each.name for each in pair.stages)


class _Search:
    def __init__(self, cost: Cost, pair: Pair, comparison: Comparison) -> None:
        self._cost, self._pair = cost, pair
        self._sides = (pair.old, comparison.before), (pair.new, comparison.after)
        stage = next(each for each in pair.stages if each.name == cost.stage)
        # Those are the warm steps, and each trial has as many of them as the shorter side allows.
        timed = Rounds(pair, stage, comparison).steps
        self._steps = min(each.last for side in timed for each in side) if timed else 0
        warm = min(each.steps for side in timed for each in side) if timed else 0
        self._trial = (
            Trial(
                kind="profiled",
                step=self._steps - warm,
                number=min(warm, _MOST_STEPS),
                only_the_reader=cost.stage == "read",
            )
            if warm >= _FEWEST_STEPS
            else None
        )

    @property
    def was_tried(self) -> bool:
        return all(self._attempt(cell) for cell, _ in self._sides)

    def requests(self) -> list[Request]:
        lacking = [cell for cell, _ in self._sides if self._trial and not self._attempt(cell)]
        return [Request(cell.id, Manner.TRACE, 1, 0, self._trial, self._pair.old.id) for cell in lacking]

    def result(self) -> dict[str, Any]:
        cost, pair = self._cost, self._pair
        if not self._trial:
            return words.not_found(cost, pair, "too few steps of training were seen to profile them")
        if not self.was_tried:
            return words.not_profiled(cost, pair)
        old, new = (self._profiles(cell, side) for cell, side in self._sides)
        if isinstance(old, str) or isinstance(new, str):
            return words.not_found(cost, pair, new if isinstance(new, str) else str(old))
        if not old.keys() & new.keys():
            return words.not_found(cost, pair, "no rank was profiled on both sides")
        if cost.is_memory:
            return words.accounted(cost, pair, accounting.of_memory(old, new, cost, self._steps), [])
        account = accounting.of_time(old, new, cost)
        return words.accounted(
            cost, pair, account, accounting.new_setbacks(old[account.rank], new[account.rank])
        )

    def _attempt(self, cell: CellResult) -> Attempt | None:
        attempt = next((each for each in cell.trials if each.trial == self._trial), None)
        return (attempt.writing or attempt) if attempt and self._cost.stage == "write" else attempt

    def _profiles(self, cell: CellResult, side: Side) -> dict[int, RankProfile] | str:
        """Return each rank's, or why there are none."""
        attempt = self._attempt(cell)
        assert attempt is not None
        profiles = read_profiles(side.folder, attempt)
        if why := next((each.why_not for each in profiles.values() if each.why_not), None):
            return f"on torch {cell.torch}, {why}"
        if not profiles:
            how = "gave no profile" if attempt.verdict is Verdict.PASSED else "failed"
            return f"the profiled run on torch {cell.torch} {how}"
        return profiles
