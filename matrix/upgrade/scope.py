"""What a decision rests on, and what it does not cover."""

from collections import Counter
from collections.abc import Iterator

from matrix.core.place import NCCL_SHARED, STAND_IN
from matrix.core.text import counted, plural, some_of
from matrix.core.verdicts import Verdict
from matrix.judging.attempts import was_skipped
from matrix.judging.sharing import NOT_ALONE
from matrix.store.decisions import PackageChange
from matrix.store.results import CellResult, Run
from matrix.upgrade import shared_gpu, stand_in
from matrix.upgrade.sides import CellPair, Side, differing_builds

_SCOPES = {STAND_IN: stand_in.SCOPE, NCCL_SHARED: f"{NCCL_SHARED} on one GPU a node"}


def scope(run: Run, compared: list[CellResult], pairs: list[CellPair]) -> str:
    if not compared:
        return "nothing ran on both sides"
    places = []
    for name in dict.fromkeys(cell.backend for cell in compared):
        on_gpu = name in run.backends and run.backends[name].device == "cuda"
        places.append(_SCOPES.get(name) or f"{name} on {'GPU' if on_gpu else 'CPU'}")
    sizes = sorted({cell.world_size for cell in compared})
    nodes = max(cell.nodes for cell in compared)
    parts = [
        f"{' and '.join(places)} only",
        f"{plural(len(sizes), 'world size')} {', '.join(map(str, sizes))}",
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
    doubted = [cell for cell in untested if cell.reason_code == "shared-gpu"]
    lacking = (c for c in untested if not (c.is_a_check or was_skipped(c) or c.reason_code == "shared-gpu"))
    gaps = list(dict.fromkeys(f"{cell.backend} ({cell.reason})" for cell in lacking))
    backends = {new.backend for _, new in compared}
    nccl_ran = not backends.isdisjoint({"nccl", NCCL_SHARED})
    if STAND_IN in backends and not nccl_ran:
        gaps.append(stand_in.NOT_COVERED)
    elif not gaps and not nccl_ran:
        gaps.append("nccl (it did not run)")
    gaps += shared_gpu.not_covered([new for _, new in compared], doubted)
    if forked := sum(not any(attempt.fresh for attempt in new.attempts) for _, new in compared):
        gaps.append(f"interpreter teardown in {counted(forked, 'forked cell')} (--fresh covers it)")
    if names := list(dict.fromkeys(" ".join(cell.params.values()) for cell in skipped)):
        gaps.append(f"{counted(len(names), 'skipped test')} ({some_of(names)})")
    for name, count in Counter(place.scenario for place in unchecked).items():
        gaps.append(
            f"{counted(count, 'check')} of {name} that could not tell right from wrong, or were skipped"
        )
    return gaps


def package_changes(compared: list[CellPair]) -> list[PackageChange]:
    """The culprit may not be torch."""
    found: dict[tuple[str, str | None, str | None], bool] = {}
    for old, new in ((old.build, new.build) for old, new in compared if old.build and new.build):
        are_listed_alike = ("torch" in old.packages) == ("torch" in new.packages)  # whole, or what was added
        if are_listed_alike and (old.packages != new.packages or old.declared_in or new.declared_in):
            # Where only one side lists what it leaves out, that is no change.
            was, now = (
                each.not_installed if old.declared_in and new.declared_in else {} for each in (old, new)
            )
            was = was | old.packages | {"python": old.python}
            now = now | new.packages | {"python": new.python}
            for name in {*was, *now} - {"torch"}:
                is_installed = name in (*old.packages, *new.packages, "python")
                found[name, was.get(name), now.get(name)] = is_installed
    return [
        PackageChange(name=name, from_=was, to=now, installed=found[name, was, now])
        for name, was, now in sorted(found, key=str)
        if was != now
    ]


def target_locks(after: Side) -> list[str]:
    builds = (cell.build for cell in after.cells.values() if cell.build)
    return sorted({build.target_lock for build in builds if build.target_lock})


def builds(before: Side, after: Side) -> list[str]:
    sides = {"Old side": before, "Target": after}
    cells = ((title, cell) for title, side in sides.items() for cell in side.cells.values() if cell.build)
    return list(dict.fromkeys(f"{title}: {cell.build_in_words}" for title, cell in cells))


def warnings(before: Side, after: Side) -> Iterator[str]:
    """Name what else than torch may have made the sides differ."""
    if after.catalogue_on_a_stand_in:
        seen = list(dict.fromkeys(cell.name for cell in after.catalogue_on_a_stand_in if cell.verdict.fails))
        there = f". On the target, it showed the documented error of {some_of(seen)}" if seen else ""
        yield f"the stand-in says nothing of the catalogue's GPU bugs, so they were not compared{there}"
    old, new = ({cell.scenario for cell in side.cells.values()} for side in (before, after))
    if edited := sorted(n for n in old & new if before.run.about(n).digest != after.run.about(n).digest):
        yield f"the two runs had different versions of {', '.join(edited)}"
    cells = [cell for side in (before, after) for cell in side.cells.values()]
    if swayed := [cell.name for cell in cells if "not-alone" in cell.note_codes]:
        yield f"{NOT_ALONE}, and what it did alone counts: {some_of(swayed, 1)}"
    if cards := differing_builds(before, after, "gpu"):
        yield f"the old side ran on {cards[0]} and the target on {cards[1]}, so a change may be the card's"
    yield from (note for cell in cells if cell.build for note in cell.build.overrides)
    for cell in cells:
        yield from cell.notes_with("left-behind", "survived", "left-out", "failed-in-company")
