"""What both sides cost where no steps were watched, start-up and all. It is shown, and decides nothing."""

import itertools
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

from matrix.core.grouping import grouped
from matrix.store.decisions import Cost, Quantity
from matrix.store.results import Attempt
from matrix.upgrade.large_changes import memory_changed
from matrix.upgrade.pairs import CheckpointFlow, Pair

CATALOGUE = "the catalogue"
_TOTALS: dict[Quantity, Any] = {
    "seconds": sum,
    "cpu_seconds": sum,
    "peak_memory": max,
    "peak_gpu_memory": max,
}


def costs_of(pairs: Sequence[Pair], better: Sequence[Cost]) -> Iterator[Cost]:
    """For each scenario of the user's, and for the catalogue as a whole. What is known better is left out."""
    measured = {
        (cost.scenario, cost.backend, cost.world_size, quantity)
        for cost in better
        for quantity in (_TOTALS if cost.watched else [cost.quantity])
    }
    shown = {pair.new.id for pair in pairs}
    groups = grouped(
        (
            (CATALOGUE if pair.about.built_in else pair.new.scenario, pair.new.backend, pair.new.world_size),
            alike,
        )
        for pair in pairs
        if pair.flow in (CheckpointFlow.PLAIN, CheckpointFlow.OWN) and pair.new.part_of not in shown
        if (alike := _attempts(pair, fresh=True) or _attempts(pair, fresh=False))
    )
    for ((name, backend, size), sides), (quantity, total) in itertools.product(
        groups.items(), _TOTALS.items()
    ):
        was, now = (total(_typical(both[side], quantity) for both in sides) for side in (0, 1))
        if was and now and (name, backend, size, quantity) not in measured:
            place: dict[str, Any] = {"scenario": name, "backend": backend, "world_size": size}
            cost = Cost(**place, quantity=quantity, from_=was, to=now)
            if cost.is_memory and name != CATALOGUE and memory_changed([was], [now]):
                cost.ratio, cost.changed = now / was, True
            yield cost


def _attempts(pair: Pair, fresh: bool) -> list[list[Attempt]]:
    """Each side's of one kind, if both have some. A fork is far cheaper, so like is set against like."""
    sides = [[a for a in cell.passing if a.fresh is fresh and a.peak_memory] for cell in (pair.old, pair.new)]
    return sides if all(sides) else []


def _typical(attempts: list[Attempt], quantity: Quantity) -> float:
    return float(statistics.median(getattr(attempt, quantity) or 0 for attempt in attempts))
