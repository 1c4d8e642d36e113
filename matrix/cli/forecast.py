"""What a run would skip and build, as far as that can be told without asking Ray."""

import functools
from dataclasses import dataclass

from matrix.cluster import local
from matrix.core.verdicts import Verdict
from matrix.environments.cards import Card
from matrix.planning.capacity import Need, Shortfall, shortfall
from matrix.planning.cells import Cell
from matrix.planning.downloads import Choices, choose_builds, lack_of_a_build
from matrix.planning.plan import Plan


@dataclass(frozen=True)
class Forecast:
    skips: dict[Cell, tuple[Verdict, str]]
    runnable: list[Cell]
    cards: list[Card]  # one of each kind
    choices: Choices


def forecast(plan: Plan, on_this_machine: bool) -> Forecast:
    options, machine = plan.options, [local.this_machine()]
    # On a login node, these flags speak of GPUs that are elsewhere.
    gpus_are_elsewhere = not machine[0].gpus and bool(options.gpu or any(t.cuda for t in plan.torches))

    @functools.cache
    def lack_of(need: Need) -> Shortfall | None:
        return shortfall(need, machine) if on_this_machine and not (need.gpu and gpus_are_elsewhere) else None

    skips: dict[Cell, tuple[Verdict, str]] = {}
    for cell in plan.cells:
        if reason := cell.ruled_out():
            skips[cell] = (Verdict.NOT_APPLICABLE, reason)
        elif lack := lack_of(cell.need):
            skips[cell] = (Verdict.UNTESTED, lack.reason)
    fitting = [cell for cell in plan.cells if cell not in skips]
    cards = options.cards_among(local.cards())
    choices = choose_builds(fitting, cards)
    for cell in fitting:
        if reason := lack_of_a_build(cell, choices):
            skips[cell] = (Verdict.UNTESTED, reason)
    return Forecast(skips, [cell for cell in fitting if cell not in skips], cards, choices)
