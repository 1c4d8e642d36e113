"""The cells of two torch builds to a decision."""

from collections.abc import Sequence
from dataclasses import replace

from matrix.judging.attempts import LEFT_BEHIND, LEFT_OUT, SURVIVED, More
from matrix.judging.changes import Finding, classify, comparable_attempts
from matrix.judging.columns import Column as Column
from matrix.judging.columns import pairs_of
from matrix.judging.explanations import explain, explain_noise
from matrix.place import Selector
from matrix.spec.waivers import Waiver
from matrix.store.decisions import Change, ChangeKind, Decision, PackageChange, Qualification, Side
from matrix.store.results import CellResult, Run
from matrix.text import counted, some_of
from matrix.verdicts import Verdict

_Waivers = list[tuple[Waiver, Selector]]


def qualify(before: Column, after: Column, waivers: Sequence[Waiver] = ()) -> Qualification:
    pairs, selected = pairs_of(before, after), _resolved(waivers, after)
    tried = {cell.scenario for pair in pairs for cell in pair if cell.verdict.ran}
    findings = [_finding(old, new, new.scenario in tried) for old, new in pairs]
    changes = [
        _change(old, new, finding, after, selected)
        for (old, new), finding in zip(pairs, findings, strict=True)
        if finding.kind is not None
    ]
    noise = [explain_noise(new, finding) for (_, new), finding in zip(pairs, findings, strict=True)]
    compared = [(old, new) for old, new in pairs if old.verdict.ran and new.verdict.ran]
    effects = {change.effect for change in changes}
    decision: Decision = "go"
    if "no-go" in effects:
        decision = "no-go"
    elif "incomplete" in effects or not compared:
        decision = "incomplete"
    return Qualification(
        decision=decision,
        scope=_scope(after.run, [new for _, new in compared], pairs),
        from_=before.name,
        to=after.name,
        compared=len(compared),
        not_covered=_not_covered(pairs, compared),
        warnings=[*_warnings(before, after, selected, changes), *filter(None, noise)],
        changes=changes,
        packages=_package_changes(compared),
    )


def attempts_wanted(before: Column, after: Column, waivers: Sequence[Waiver]) -> dict[str, More]:
    """By cell id: what must run before the decision is more than luck."""
    wanted, selected = {}, _resolved(waivers, after)
    for old, new in pairs_of(before, after):
        finding = classify(old, new)
        # Most suites have such a test, and each repeat would cost the whole suite.
        fails_on_both = new.is_a_check and old.verdict.fails and finding.kind is ChangeKind.UNJUDGED
        if finding.wanted_attempts and not fails_on_both and not _waiver(new, finding, selected):
            # Where forking makes a difference, only fresh ranks speak for the user's job.
            fresh = bool(old.disagreement or new.disagreement)
            for cell, attempts in zip((old, new), comparable_attempts(old, new), strict=True):
                if 0 < len(attempts) < finding.wanted_attempts:
                    wanted[cell.id] = More(finding.wanted_attempts - len(attempts), fresh)
    return wanted


def _resolved(waivers: Sequence[Waiver], column: Column) -> _Waivers:
    return [
        (w, w.selector([place.params for place in column.cells if place.scenario == w.scenario]))
        for w in waivers
    ]


def _finding(old: CellResult, new: CellResult, scenario_ran: bool) -> Finding:
    if not scenario_ran and new.verdict is Verdict.NOT_APPLICABLE and new.attempts:
        # Its script wants a backend or a world size that no cell had. Other scenarios cannot speak for it.
        return Finding(ChangeKind.UNJUDGED, "incomplete")
    return classify(old, new)


def _waiver(cell: CellResult, finding: Finding, waivers: _Waivers) -> Waiver | None:
    """What could not be judged is accepted only for a test that a waiver names."""
    if finding.effect == "go":
        return None
    covering = (waiver for waiver, selector in waivers if selector.covers(cell.place))
    return next(
        (
            w
            for w in covering
            if finding.kind is not ChangeKind.UNJUDGED or (cell.is_a_check and [*cell.params][-1] in w.params)
        ),
        None,
    )


def _package_changes(compared: list[tuple[CellResult, CellResult]]) -> list[PackageChange]:
    """The culprit may not be torch."""
    found: dict[tuple[str, str | None, str | None], None] = {}
    for old, new in ((old.build, new.build) for old, new in compared if old.build and new.build):
        if old.packages != new.packages:
            was, now = old.packages | {"python": old.python}, new.packages | {"python": new.python}
            found |= {(name, was.get(name), now.get(name)): None for name in {*was, *now} - {"torch"}}
    return [
        PackageChange(name=name, from_=was, to=now) for name, was, now in sorted(found, key=str) if was != now
    ]


def _change(old: CellResult, new: CellResult, finding: Finding, after: Column, waivers: _Waivers) -> Change:
    control_fails = finding.kind is ChangeKind.FIX and any(
        control.verdict.fails for control in after.siblings(new, "control")
    )
    finding = replace(finding, kind=ChangeKind.UNJUDGED) if control_fails else finding
    waiver = _waiver(new, finding, waivers)
    assert finding.kind is not None
    return Change(
        scenario=new.scenario,
        params=new.params,
        backend=new.backend,
        world_size=new.world_size,
        change=finding.kind,
        from_=Side(id=old.id or None, verdict=old.verdict),
        to=Side(id=new.id or None, verdict=new.verdict),
        waived=waiver is not None,
        waiver=waiver.reason if waiver else None,
        effect="go" if waiver else finding.effect,
        detail="it passes, but its control fails" if control_fails else explain(old, new, finding),
    )


def _scope(run: Run, compared: list[CellResult], pairs: list[tuple[CellResult, CellResult]]) -> str:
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


def _not_covered(
    pairs: list[tuple[CellResult, CellResult]], compared: list[tuple[CellResult, CellResult]]
) -> list[str]:
    untested = [cell for pair in pairs for cell in pair if cell.verdict is Verdict.UNTESTED and cell.optional]
    skipped = [cell for cell in untested if cell.is_a_check]
    gaps = list(dict.fromkeys(f"{c.backend} ({c.reason})" for c in untested if not c.is_a_check))
    if not gaps and not any(new.backend == "nccl" for _, new in compared):
        gaps.append("nccl (it did not run)")
    if forked := sum(not any(attempt.fresh for attempt in new.attempts) for _, new in compared):
        gaps.append(f"interpreter teardown in {forked} forked cells (--fresh covers it)")
    if names := list(dict.fromkeys(" ".join(cell.params.values()) for cell in skipped)):
        gaps.append(f"{counted(len(names), 'skipped test')} ({some_of(names)})")
    return [*gaps, "speed and memory"]


def _warnings(before: Column, after: Column, waivers: _Waivers, changes: list[Change]) -> list[str]:
    warnings = [
        f"the waiver for {waiver.scenario} matches no regression"
        for waiver, selector in waivers
        if not any(change.waived and selector.covers(change.place) for change in changes)
    ]
    shared = {cell.scenario for cell in before.cells.values()} & {
        cell.scenario for cell in after.cells.values()
    }
    if edited := sorted(n for n in shared if before.run.about(n).digest != after.run.about(n).digest):
        warnings.append(f"the two runs had different versions of {', '.join(edited)}")
    changed = {side.id for c in changes if c.change is not ChangeKind.UNJUDGED for side in (c.from_, c.to)}
    cells = [cell for column in (before, after) for cell in column.cells.values() if cell.id in changed]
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
