"""matrix plan"""

import dataclasses
import functools
import json
import os
from collections import Counter
from typing import Any

import click

from matrix.cli.invocation import Invocation, prepare
from matrix.cli.options import WithScriptArguments, run_options
from matrix.cluster import address, local
from matrix.planning.capacity import shortfall
from matrix.planning.cells import Cell
from matrix.planning.downloads import Download, downloads_for
from matrix.reports.text import WIDTH, counted, printable, wrap
from matrix.verdicts import Verdict

Skips = dict[Cell, tuple[Verdict, str]]


@click.command(cls=WithScriptArguments)
@run_options
@click.option("--format", "form", type=click.Choice(["table", "json"], case_sensitive=False), default="table")
def plan_command(form: str, **options: Any) -> None:
    """List the cells of a run and the downloads that they need. Starts nothing, and works offline."""
    invocation = prepare(options, online=False)
    named = invocation.config.address or os.environ.get("RAY_ADDRESS") or address.started_here()
    on_this_machine = named in (None, "local")
    skips = skipped_cells(invocation, on_this_machine)
    downloads = downloads_for([cell for cell in invocation.cells if cell not in skips])
    if form == "json":
        cells = [_as_json(cell, skips.get(cell)) for cell in invocation.cells]
        click.echo(
            json.dumps({"format": 1, "cells": cells, "downloads": list(map(dataclasses.asdict, downloads))})
        )
        return
    click.echo(printable(_as_table(invocation, skips)))
    if not on_this_machine:
        click.echo("The cluster is not asked what it has, so some of these cells may turn out untested.")
    click.echo("\n".join(["", *map(_download_line, downloads)]))


def skipped_cells(invocation: Invocation, on_this_machine: bool) -> Skips:
    machine = [local.this_machine()]
    lack_of = functools.cache(lambda need: shortfall(need, machine) if on_this_machine else None)
    skips: Skips = {}
    for cell in invocation.cells:
        if reason := cell.ruled_out():
            skips[cell] = (Verdict.NOT_APPLICABLE, reason)
        elif lack := lack_of(cell.need):
            skips[cell] = (Verdict.UNTESTED, lack.reason)
    return skips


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
        "verdict": verdict,
        "reason": reason,
    }


def _as_table(invocation: Invocation, skips: Skips) -> str:
    from tabulate import tabulate

    groups: dict[tuple[str, str], list[Cell]] = {}
    for cell in invocation.cells:
        fate = ": ".join(skips[cell]) if cell in skips else "runs"
        groups.setdefault((cell.scenario.name, fate), []).append(cell)
    rows, previous = [], None
    names = {scenario.name: position for position, scenario in enumerate(invocation.scenarios)}
    for (name, fate), cells in sorted(
        groups.items(), key=lambda item: (names[item[0][0]], item[0][1] != "runs")
    ):
        rows.append([name if name != previous else "", len(cells), fate if fate != "runs" else _axes(cells)])
        previous = name
    counts = Counter(verdict for verdict, _ in skips.values())
    totals = [
        f"{len(invocation.cells) - len(skips):,} to run",
        *(f"{n:,} {verdict}" for verdict, n in counts.items()),
    ]
    room = WIDTH - max(map(len, names)) - 11
    table = tabulate(rows, ["scenario", "cells", "plan"], maxcolwidths=[None, None, max(room, 30)])
    return f"{table}\n\n{counted(len(invocation.cells), 'cell')}: {', '.join(totals)}."


def _axes(cells: list[Cell]) -> str:
    axes = zip(*((cell.backend.name, str(cell.world_size), cell.torch.label) for cell in cells), strict=True)
    backends, sizes, torches = (", ".join(dict.fromkeys(values)) for values in axes)
    return f"run: {backends}; ranks {sizes}; {torches}"


def _download_line(download: Download) -> str:
    state = "cached" if download.cached else f"about {download.megabytes:,} MB to download"
    if download.source == "python":
        state = "used as it is"
    packages = f"; with {', '.join(download.packages)}" if download.packages else ""
    return wrap(f"torch {download.torch} ({download.source}): {state}{packages}")
