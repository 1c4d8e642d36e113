"""Where a scenario reproduces: in words, and as YAML to paste. Neither claims more than was run."""

import itertools
import json
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from matrix.core.grouping import grouped
from matrix.core.place import STAND_IN, Place
from matrix.core.text import listed, plural
from matrix.core.verdicts import Verdict
from matrix.environments import releases
from matrix.judging.endings import is_a_fault, release_under
from matrix.spec.conditions import dotted, is_prerelease, release_of
from matrix.spec.handoff import WRITER
from matrix.store.results import CellResult, Run, ScenarioInfo


def version_under(cell: CellResult) -> str:
    release = release_under(cell)
    return dotted(release) if release else cell.torch_version or cell.torch


def in_order(versions: Iterable[str]) -> list[str]:
    return sorted({*versions}, key=lambda each: (release_of(each) or (), not is_prerelease(each), each))


def _group(cells: list[CellResult], with_params: bool) -> dict[tuple[Place, tuple[str, ...]], list[int]]:
    """The world sizes that share a place and a list of versions."""
    axes: tuple[Any, ...] = ("torch", "world_size") if with_params else ("torch", "world_size", "params")
    versions = grouped(
        ((replace(cell.place.without(*axes), nodes=cell.nodes), cell.world_size), version_under(cell))
        for cell in cells
    )
    return grouped(((place, tuple(in_order(found))), size) for (place, size), found in versions.items())


def has_one(about: ScenarioInfo, cells: list[CellResult]) -> bool:
    """Whether to give a range. To say that a job reproduced no bug would hide its failures."""
    return about.project is None or any(map(is_a_fault, cells))


def in_words(cells: list[CellResult]) -> str:
    ran = [cell for cell in cells if cell.verdict.ran]
    hits = [cell for cell in ran if is_a_fault(cell)]
    parts = []
    for (place, versions), sizes in _group(hits, with_params=False).items():
        backend, nodes = place.backend, place.nodes or 1
        tried = {version_under(cell) for cell in ran if cell.backend == backend and cell.world_size in sizes}
        ranks = f"{listed(sorted(sizes))} {plural(max(sizes), 'rank')}"
        ranks += f" on {nodes} nodes" if nodes > 1 else ""
        parts.append(f"{backend}, {ranks}, {spans(set(versions), in_order(tried))}")
    if not hits:
        passed = in_order({version_under(cell) for cell in ran if cell.verdict is Verdict.PASSED})
        parts.append(f"not reproduced on {listed(passed)}" if passed else "not reproduced, and never passed")
    if not ran:
        parts = ["nothing ran"]
    if hits and hits[0].params:
        parts.append(
            f"{len({c.name for c in hits})} of {len({c.name for c in ran})} combinations of its params"
        )
    if any(cell.verdict is Verdict.FLAKY for cell in hits):
        parts.append("intermittent")
    if missed := _not_tested(cells, ran):
        parts.append(f"not tested: {', '.join(missed)}")
    return "; ".join(parts)


def spans(hits: set[str], tried: list[str]) -> str:
    spans = []
    for is_hit, members in itertools.groupby(tried, hits.__contains__):
        versions = list(members)
        if is_hit and len(versions) == 1:
            spans.append(versions[0])
        elif is_hit:
            low, high = release_of(versions[0]) or (), release_of(versions[-1]) or ()
            between = {release[:2] for release in releases.KNOWN if low < release < high}
            skipped = sorted(between - {(release_of(version) or ())[:2] for version in versions})
            gap = (
                f" ({listed(map(dotted, skipped))} not run)"
                if len(skipped) <= 3
                else f" (ran {listed(versions)})"
            )
            spans.append(f"{versions[0]} to {versions[-1]}{gap if skipped else ''}")
    return listed(spans)


def _not_tested(cells: list[CellResult], ran: list[CellResult]) -> list[str]:
    backends, places = {c.backend for c in ran}, {(c.backend, c.world_size) for c in ran}
    missed = []
    for cell in cells:
        if cell.verdict not in (Verdict.UNTESTED, Verdict.INFRA_ERROR):
            continue
        if cell.backend not in backends:
            missed.append(cell.backend)
        elif (cell.backend, cell.world_size) not in places:
            missed.append(f"{cell.backend} at world size {cell.world_size}")
        else:
            missed.append(f"some of {cell.backend} on {cell.torch}")
    return list(dict.fromkeys(missed))


def affects_block(cells: list[CellResult]) -> str:
    released = [cell for cell in cells if cell.torch_version and not is_prerelease(cell.torch_version)]
    # A claim names a writer by its release, which a nightly or a build of the user's own lacks.
    released = [cell for cell in released if cell.backend != STAND_IN]  # a claim must not rest on it
    released = [c for c in released if not c.writer_build or re.fullmatch(r"[\d.]+", c.params[WRITER])]
    faults = [cell for cell in released if is_a_fault(cell)]
    sections = {
        "affects": _entries([cell for cell in faults if cell.verdict is not Verdict.FLAKY])
        + _entries([cell for cell in faults if cell.verdict is Verdict.FLAKY], intermittent=True),
        "refuses": _entries([cell for cell in released if cell.verdict is Verdict.UNSUPPORTED]),
        "unaffected": _entries([cell for cell in released if cell.verdict is Verdict.PASSED]),
    }
    return "\n".join(line for key, lines in sections.items() if lines for line in [f"{key}:", *lines])


def _entries(cells: list[CellResult], intermittent: bool = False) -> list[str]:
    lines = []
    for (place, versions), sizes in _group(cells, with_params=True).items():
        params, nodes = dict(place.params), place.nodes if place.nodes != 1 else None
        writer = params.pop(WRITER, None) if any(cell.writer_build for cell in cells) else None
        keys: dict[str, object] = {"backends": [place.backend], WRITER: writer, "world_size": sorted(sizes)}
        keys |= {"nodes": nodes, "params": params, "intermittent": intermittent}
        lines += [f"  - torch: {json.dumps(versions)}"]
        lines += [f"    {key}: {json.dumps(value)}" for key, value in keys.items() if value]
    return lines


def render(run: Run) -> str:
    blocks = (
        f"# {name}: {in_words(cells)}\n{affects_block(cells)}" for name, cells in run.by_scenario.items()
    )
    return "\n\n".join(block.rstrip() for block in blocks)
