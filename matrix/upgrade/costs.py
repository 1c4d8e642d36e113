"""What both sides cost as they ran, start-up and all. It is shown, and decides nothing."""

import statistics
from collections.abc import Sequence
from typing import Any

from matrix.store.decisions import Cost, Quantity
from matrix.store.results import Attempt
from matrix.upgrade.pairs import CheckpointFlow, Pair

CATALOGUE = "the catalogue"
_QUANTITIES: dict[Quantity, Any] = {
    "seconds": sum,
    "cpu_seconds": sum,
    "peak_memory": max,
    "peak_gpu_memory": max,
}


def costs_of(pairs: Sequence[Pair], gated: Sequence[Cost]) -> list[Cost]:
    """For each scenario of the user's, and for the catalogue as a whole. What a gate measured is left out."""
    measured = {(cost.scenario, cost.backend, cost.world_size, cost.quantity) for cost in gated}
    groups: dict[tuple[str, str, int], list[tuple[list[Attempt], list[Attempt]]]] = {}
    shown = {pair.new.id for pair in pairs}
    for pair in pairs:
        cell = pair.new
        if pair.flow in (CheckpointFlow.PLAIN, CheckpointFlow.OWN) and cell.part_of not in shown:
            for fresh in (True, False):  # a fork is far cheaper, so like is set against like
                old, new = (
                    [a for a in side.passing if a.fresh is fresh and a.peak_memory]
                    for side in (pair.old, cell)
                )
                if old and new:
                    name = CATALOGUE if pair.about.built_in else cell.scenario
                    groups.setdefault((name, cell.backend, cell.world_size), []).append((old, new))
                    break
    found = []
    for (name, backend, size), sides in groups.items():
        for quantity, total in _QUANTITIES.items():
            was, now = (total(_typical(both[side], quantity) for both in sides) for side in (0, 1))
            if was and now and (name, backend, size, quantity) not in measured:
                found.append(
                    Cost(
                        scenario=name,
                        backend=backend,
                        world_size=size,
                        quantity=quantity,
                        from_=was,
                        to=now,
                        ratio=now / was,
                    )
                )
    return found


def _typical(attempts: list[Attempt], quantity: Quantity) -> float:
    return float(statistics.median(getattr(attempt, quantity) or 0 for attempt in attempts))
