"""Which cells the nodes can run, and with which builds."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

from matrix.core.place import NCCL_SHARED
from matrix.environments.cards import Card
from matrix.planning.capacity import Need, Node, Shortfall, shortfall
from matrix.planning.cells import Cell
from matrix.planning.downloads import Choices, choose_builds
from matrix.planning.plan import Plan


@dataclass(frozen=True)
class Forecast:
    ruled_out: dict[Cell, str]  # by their scenarios, with the reason
    untested: dict[Cell, Shortfall]
    runnable: list[Cell]
    cards: list[Card]  # one of each kind
    choices: Choices


def forecast(
    cells: list[Cell],
    lack_of: Callable[[Need], Shortfall | None],
    cards_for: Callable[[list[Cell]], list[Card]],
    one_kind: bool = False,
) -> Forecast:
    lack_of = functools.cache(lack_of)
    ruled_out = {cell: reason for cell in cells if (reason := cell.ruled_out())}
    lacks = {cell: lack_of(cell.need) for cell in cells if cell not in ruled_out}
    fitting = [cell for cell, lack in lacks.items() if not lack]
    choices = choose_builds(fitting, cards := cards_for(fitting), one_kind)
    for cell in (cell for cell in fitting if cell.backend.tensors == "cuda"):
        problems = filter(None, (choices[torch].problem for torch in cell.torches))
        lacks[cell] = next((Shortfall(problem, "backend", "no-build") for problem in problems), None)
    untested = {cell: _with_a_way_out(lack, cell) for cell, lack in lacks.items() if lack}
    return Forecast(ruled_out, untested, [cell for cell in fitting if cell not in untested], cards, choices)


def _with_a_way_out(lack: Shortfall, cell: Cell) -> Shortfall:
    could_share = cell.backend.name == "nccl" and lack.axis == "world_size" and not cell.needs_own_gpus
    reason = f"{lack.reason}; --backend {NCCL_SHARED} needs only one"
    return replace(lack, reason=reason) if could_share else lack


def without_asking_ray(plan: Plan, machine: Node | None, cards: list[Card]) -> Forecast:
    """`machine`: the one that will run it, unless that is some cluster."""
    # On a login node, these flags speak of GPUs that are elsewhere.
    gpus_are_named = bool(plan.options.gpu or any(torch.cuda for torch in plan.torches))

    def lack_of(need: Need) -> Shortfall | None:
        is_here = machine and not (need.gpu and gpus_are_named and not machine.gpus)
        return shortfall(need, [machine]) if machine and is_here else None

    return forecast(plan.cells, lack_of, lambda _: plan.options.cards_among(cards))
