"""Where a scenario reproduces: in words, and as YAML to paste. Neither claims more than was run."""

import itertools
import json
import re
from dataclasses import replace

from matrix.core.place import STAND_IN, Place, ScenarioName
from matrix.core.text import listed
from matrix.core.verdicts import Verdict
from matrix.environments import releases
from matrix.spec.conditions import dotted, is_prerelease, release_of
from matrix.spec.handoff import WRITER
from matrix.store.results import CellResult, Run, ScenarioInfo


def by_scenario(run: Run) -> dict[ScenarioName, list[CellResult]]:
    found: dict[ScenarioName, list[CellResult]] = {}
    for cell in run.cells:
        found.setdefault(ScenarioName(cell.scenario), []).append(cell)
    return found


def _shows_the_bug(cell: CellResult) -> bool:
    flaky = cell.verdict is Verdict.FLAKY and any(a.verdict is Verdict.REPRODUCED for a in cell.attempts)
    return flaky or cell.verdict is Verdict.REPRODUCED


def _version(cell: CellResult) -> str:
    version = cell.torch_version or cell.torch
    release = release_of(version)
    return version if release is None or is_prerelease(version) else dotted(release)


def _in_order(versions: set[str]) -> list[str]:
    return sorted(
        versions, key=lambda version: (release_of(version) or (), not is_prerelease(version), version)
    )


def _group(cells: list[CellResult], with_params: bool) -> dict[tuple[Place, tuple[str, ...]], list[int]]:
    """The world sizes that share a place and a list of versions."""
    versions: dict[tuple[Place, int], set[str]] = {}
    for cell in cells:
        place = replace(cell.place.without("torch", "world_size"), nodes=cell.nodes)
        place = place if with_params else place.without("params")
        versions.setdefault((place, cell.world_size), set()).add(_version(cell))
    sizes: dict[tuple[Place, tuple[str, ...]], list[int]] = {}
    for (place, size), found in versions.items():
        sizes.setdefault((place, tuple(_in_order(found))), []).append(size)
    return sizes


def has_one(about: ScenarioInfo, cells: list[CellResult]) -> bool:
    """A job is seldom after a bug, and to say that it reproduced none would hide its failures."""
    return about.project is None or any(map(_shows_the_bug, cells))


def in_words(cells: list[CellResult]) -> str:
    ran = [cell for cell in cells if cell.verdict.ran]
    hits = [cell for cell in ran if _shows_the_bug(cell)]
    parts = []
    for (place, versions), sizes in _group(hits, with_params=False).items():
        backend, nodes = place.backend, place.nodes or 1
        tried = {_version(cell) for cell in ran if cell.backend == backend and cell.world_size in sizes}
        ranks = f"{listed(sorted(sizes))} rank{'s' * (sizes != [1])}" + (
            f" on {nodes} nodes" if nodes > 1 else ""
        )
        parts.append(f"{backend}, {ranks}, {spans(set(versions), _in_order(tried))}")
    if not hits:
        passed = _in_order({_version(cell) for cell in ran if cell.verdict is Verdict.PASSED})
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
    steady = [cell for cell in released if cell.verdict is not Verdict.FLAKY]
    sections = {
        "affects": _entries([c for c in steady if _shows_the_bug(c)])
        + _entries(
            [c for c in released if c.verdict is Verdict.FLAKY and _shows_the_bug(c)], intermittent=True
        ),
        "refuses": _entries([cell for cell in steady if cell.verdict is Verdict.UNSUPPORTED]),
        "unaffected": _entries([cell for cell in steady if cell.verdict is Verdict.PASSED]),
    }
    return "\n".join(line for key, lines in sections.items() if lines for line in [f"{key}:", *lines])


def _entries(cells: list[CellResult], intermittent: bool = False) -> list[str]:
    lines = []
    for (place, versions), sizes in _group(cells, with_params=True).items():
        backend, nodes, params = place.backend, place.nodes or 1, dict(place.params)
        lines += [f"  - torch: {json.dumps(versions)}", f"    backends: {json.dumps([backend])}"]
        if WRITER in params and any(cell.writer_build for cell in cells):
            lines.append(f"    {WRITER}: {json.dumps(params.pop(WRITER))}")
        lines.append(f"    world_size: {sorted(sizes)}")
        lines += [f"    nodes: {nodes}"] * (nodes > 1) + [f"    params: {json.dumps(params)}"] * bool(params)
        lines += ["    intermittent: true"] * intermittent
    return lines


def render(run: Run) -> str:
    blocks = (
        f"# {name}: {in_words(cells)}\n{affects_block(cells)}" for name, cells in by_scenario(run).items()
    )
    return "\n\n".join(block.rstrip() for block in blocks)
