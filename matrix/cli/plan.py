"""matrix plan"""

import dataclasses
import json
import os
from collections import Counter

import click

from matrix.cli.catalogue import format_option
from matrix.cli.options import WithOptions
from matrix.cluster import address, local
from matrix.core.text import WIDTH, counted, listed, printable, sentence, wrap
from matrix.core.verdicts import Verdict
from matrix.planning.cells import Cell
from matrix.planning.downloads import downloads_for, in_words
from matrix.planning.forecast import without_asking_ray
from matrix.planning.plan import Plan, make_plan
from matrix.spec.options import Given

Skips = dict[Cell, tuple[Verdict, str]]
_LONGEST_REASON = 80  # that is shown in the table itself


@click.command(cls=WithOptions)
@format_option
def plan_command(form: str, given: Given) -> None:
    """List the cells of a run and the downloads that they need. Starts nothing, and works offline.

    \b
      matrix plan --torch 2.7..2.10 --gpu A100
    """
    plan = make_plan(given, online=False)
    named = plan.options.address or os.environ.get("RAY_ADDRESS") or address.started_here()
    on_this_machine = named in (None, "local")
    ahead = without_asking_ray(plan, local.this_machine() if on_this_machine else None, local.cards())
    skips = {cell: (Verdict.NOT_APPLICABLE, reason) for cell, reason in ahead.ruled_out.items()}
    skips |= {cell: (Verdict.UNTESTED, lack.reason) for cell, lack in ahead.untested.items()}
    downloads = downloads_for(ahead.runnable, ahead.choices)
    if form == "json":
        cells = [_as_json(cell, skips.get(cell)) for cell in plan.cells]
        click.echo(
            json.dumps({"format": 1, "cells": cells, "downloads": list(map(dataclasses.asdict, downloads))})
        )
        return
    click.echo(printable(_as_table(plan, skips)))
    if not on_this_machine:
        click.echo("The cluster is not asked what it has, so some of these cells may turn out untested.")
    lines = list(map(sentence, plan.remarks))
    lines += [f"Builds are chosen for the {card}." for card in ahead.cards if ahead.choices]
    lines += map(in_words, downloads)
    if total := sum(download.megabytes for download in downloads):
        lines.append(f"In all, up to about {total:,} MB to download.")
    click.echo("\n".join(["", *map(wrap, lines)]))


def _as_json(cell: Cell, skip: tuple[Verdict, str] | None) -> dict[str, object]:
    verdict, reason = skip or (None, None)
    nodes = cell.nodes or (cell.need.node_counts() or [1])[0]
    return {
        "id": cell.id,
        "scenario": cell.scenario.name,
        "params": cell.params,
        "torch": cell.torch.label,
        "backend": cell.backend.name,
        "world_size": cell.world_size,
        "nodes": nodes,
        "expected": None if verdict is Verdict.NOT_APPLICABLE else cell.expected(nodes),
        "lists_checks": cell.lists_checks,
        "verdict": verdict,
        "reason": reason,
    }


def _as_table(plan: Plan, skips: Skips) -> str:
    from tabulate import tabulate

    groups: dict[tuple[str, str], list[Cell]] = {}
    footnotes: dict[str, int] = {}
    for cell in plan.cells:
        fate = ": ".join(skips[cell]) if cell in skips else "runs"
        if len(fate) > _LONGEST_REASON:
            fate = f"{skips[cell][0]}: see [{footnotes.setdefault(skips[cell][1], len(footnotes) + 1)}]"
        groups.setdefault((cell.scenario.name, fate), []).append(cell)
    rows, previous = [], None
    names: dict[str, int] = {scenario.name: position for position, scenario in enumerate(plan.scenarios)}
    for (name, fate), cells in sorted(
        groups.items(), key=lambda item: (names[item[0][0]], item[0][1] != "runs")
    ):
        rows.append([name if name != previous else "", len(cells), fate if fate != "runs" else _axes(cells)])
        previous = name
    counts = Counter(verdict for verdict, _ in skips.values())
    totals = [
        f"{len(plan.cells) - len(skips):,} to run",
        *(f"{n:,} {verdict}" for verdict, n in counts.items()),
    ]
    room = WIDTH - max(map(len, names)) - 11
    table = tabulate(rows, ["scenario", "cells", "plan"], maxcolwidths=[None, None, max(room, 30)])
    notes = [wrap(f"[{number}] {reason}.", rest="    ") for reason, number in footnotes.items()]
    if listers := [cell.scenario.name for cell in plan.cells if cell.lists_checks and cell not in skips]:
        names_them = f"Each cell of {listed(dict.fromkeys(listers))} asks its torch for a list of checks"
        notes.append(wrap(f"{names_them}. Those then run as cells of their own, and are not counted here."))
    return "\n".join([table, "", f"{counted(len(plan.cells), 'cell')}: {', '.join(totals)}.", *notes])


def _axes(cells: list[Cell]) -> str:
    axes = zip(*((cell.backend.name, str(cell.world_size), cell.torch.label) for cell in cells), strict=True)
    backends, sizes, torches = (", ".join(dict.fromkeys(values)) for values in axes)
    return f"run: {backends}; ranks {sizes}; {torches}"
