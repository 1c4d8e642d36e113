"""What a decision rests on, and what it does not cover."""

from collections import Counter

from matrix.core.text import counted, some_of
from matrix.core.verdicts import Verdict
from matrix.judging.attempts import LEFT_BEHIND, LEFT_OUT, SURVIVED, was_skipped
from matrix.judging.sharing import NOT_ALONE
from matrix.store.decisions import Change, ChangeKind, Cost, PackageChange
from matrix.store.results import CellResult, Run
from matrix.upgrade.pairs import CheckpointFlow, Pair
from matrix.upgrade.sides import CellPair, Side


def scope(run: Run, compared: list[CellResult], pairs: list[CellPair]) -> str:
    if not compared:
        return "nothing ran on both sides"
    places = []
    for name in dict.fromkeys(cell.backend for cell in compared):
        on_gpu = name in run.backends and run.backends[name].device == "cuda"
        places.append(f"{name} on {'GPU' if on_gpu else 'CPU'}")
    sizes = sorted({cell.world_size for cell in compared})
    nodes = max(cell.nodes for cell in compared)
    parts = [
        f"{' and '.join(places)} only",
        f"world size{'s' * (len(sizes) > 1)} {', '.join(map(str, sizes))}",
        "one node" if nodes == 1 else f"up to {nodes} nodes",
    ]
    missed = {new.backend for old, new in pairs if Verdict.UNTESTED in (old.verdict, new.verdict)}
    if missed := missed - {cell.backend for cell in compared}:
        parts.append(f"not tested: {', '.join(sorted(missed))}")
    return "; ".join(parts)


def not_covered(pairs: list[CellPair], compared: list[CellPair]) -> list[str]:
    untested = [cell for pair in pairs for cell in pair if cell.verdict is Verdict.UNTESTED and cell.optional]
    skipped = [cell for cell in untested if cell.is_a_check]
    unchecked = {c.place.without("torch") for c in untested if was_skipped(c) and not c.is_a_check}
    lacking = (cell for cell in untested if not (cell.is_a_check or was_skipped(cell)))
    gaps = list(dict.fromkeys(f"{cell.backend} ({cell.reason})" for cell in lacking))
    if not gaps and not any(new.backend == "nccl" for _, new in compared):
        gaps.append("nccl (it did not run)")
    if forked := sum(not any(attempt.fresh for attempt in new.attempts) for _, new in compared):
        gaps.append(f"interpreter teardown in {counted(forked, 'forked cell')} (--fresh covers it)")
    if names := list(dict.fromkeys(" ".join(cell.params.values()) for cell in skipped)):
        gaps.append(f"{counted(len(names), 'skipped test')} ({some_of(names)})")
    for name, count in Counter(place.scenario for place in unchecked).items():
        gaps.append(
            f"{counted(count, 'check')} of {name} that could not tell right from wrong, or were skipped"
        )
    return gaps


def numbers_not_covered(pairings: list[Pair], missing: list[Pair], costs: list[Cost]) -> list[str]:
    ways = {
        CheckpointFlow.FORWARD: "checkpoints from the old side on the target",
        CheckpointFlow.BACK: "going back to the old side",
    }
    gaps = list(dict.fromkeys(ways[each.way] for each in missing))
    if any(
        each.about.project and each.about.program != "pytest" and not each.about.metrics for each in pairings
    ):
        gaps.append("losses (--metric compares them)")
    gated = [cost for cost in costs if cost.limit is not None]
    if any(cost.quantity == "peak_memory" and cost.leak is None for cost in gated):
        gaps.append("leaks (the job is too short, or prints too few steps)")
    kinds = {"memory" if cost.is_memory else "speed" for cost in gated}
    return gaps + [" and ".join(kind for kind in ("speed", "memory") if kind not in kinds)] * (len(kinds) < 2)


def package_changes(compared: list[CellPair]) -> list[PackageChange]:
    """The culprit may not be torch."""
    found: dict[tuple[str, str | None, str | None], None] = {}
    for old, new in ((old.build, new.build) for old, new in compared if old.build and new.build):
        if old.packages != new.packages:
            was, now = old.packages | {"python": old.python}, new.packages | {"python": new.python}
            found |= {(name, was.get(name), now.get(name)): None for name in {*was, *now} - {"torch"}}
    return [
        PackageChange(name=name, from_=was, to=now) for name, was, now in sorted(found, key=str) if was != now
    ]


def builds(before: Side, after: Side) -> list[str]:
    found: dict[str, None] = {}
    for side, column in (("Old side", before), ("Target", after)):
        for cell in column.cells.values():
            if build := cell.build:
                parts = {"torch": cell.torch_version, "from": build.source, "as": build.package}
                parts |= {"on Python": build.python, "CUDA": build.cuda, "NCCL": build.nccl}
                parts |= {"GPU": build.gpu, "driver": build.driver}
                found[f"{side}: {' '.join(f'{name} {text}' for name, text in parts.items() if text)}"] = None
    return list(found)


def warnings(before: Side, after: Side, changes: list[Change], costs: list[Cost]) -> list[str]:
    warnings = []
    if after.on_a_stand_in:
        seen = list(dict.fromkeys(cell.name for cell in after.on_a_stand_in if cell.verdict.fails))
        there = f" On the target, it showed the documented error of {some_of(seen)}" * bool(seen)
        warnings.append(f"a stand-in decides nothing, so its cells were not compared.{there}".rstrip("."))
    if any(cost.limit is not None and not cost.alternated for cost in costs):
        warnings.append("the sides did not take turns, so a change of speed may be the machine's")
    sources = [{c.build.source for c in side.cells.values() if c.build} for side in (before, after)]
    if any(cost.limit is not None for cost in costs) and all(sources) and sources[0] != sources[1]:
        old, new = (", ".join(sorted(names)) for names in sources)
        warnings.append(
            f"the old side's build is from {old} and the target's from {new}, "
            "so a change of time or memory may be the build's (--source picks one for both)"
        )
    shared = {cell.scenario for cell in before.cells.values()} & {
        cell.scenario for cell in after.cells.values()
    }
    if edited := sorted(n for n in shared if before.run.about(n).digest != after.run.about(n).digest):
        warnings.append(f"the two runs had different versions of {', '.join(edited)}")
    changed = {
        side.id
        for c in changes
        if c.change is not ChangeKind.UNJUDGED and not c.metric
        for side in (c.from_, c.to)
    }
    gating = {side.id for c in changes if c.effect == "no-go" or c.waived for side in (c.from_, c.to)}
    every = [cell for column in (before, after) for cell in column.cells.values()]
    # Of the checks that share a group, only those that gate are confirmed.
    sharing = {cell.scenario for cell in every if any(attempt.shared for attempt in cell.attempts)}
    cells = [cell for cell in every if cell.id in (gating if cell.scenario in sharing else changed)]
    if unsure := sum(bool(cell.attempts) and all(a.shared for a in cell.attempts) for cell in cells):
        warnings.append(
            f"{counted(unsure, 'changed check')} ran only beside others in a group; "
            "`matrix qualify` or --isolate confirms them"
        )
    if swayed := [cell.name for cell in every if any(note.startswith(NOT_ALONE) for note in cell.notes)]:
        warnings.append(f"{NOT_ALONE}, and what it did alone counts: {some_of(swayed, 1)}")
    if forked := sum(cell.verdict.ran and not any(a.fresh for a in cell.attempts) for cell in cells):
        warnings.append(f"{forked} changed cells ran forked only; `matrix qualify` or --fresh confirms them")
    cards = [
        {c.build.gpu for c in side.cells.values() if c.build and c.build.gpu} for side in (before, after)
    ]
    if all(cards) and cards[0] != cards[1]:
        old, new = (", ".join(sorted(names)) for names in cards)
        warnings.append(f"the old side ran on {old} and the target on {new}, so a change may be the card's")
    notes = (note for side in (before, after) for cell in side.cells.values() for note in cell.notes)
    builds = (cell.build for side in (before, after) for cell in side.cells.values() if cell.build)
    overridden = (note for build in builds for note in build.overrides)
    return [
        *warnings,
        *dict.fromkeys([*overridden, *(n for n in notes if n.startswith((LEFT_BEHIND, SURVIVED, LEFT_OUT)))]),
    ]
