"""The cells of two torch builds to a decision."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from matrix.judging.attempts import LEFT_BEHIND, SURVIVED, More
from matrix.judging.changes import Finding, classify, comparable_attempts
from matrix.judging.explanations import explain, explain_noise
from matrix.place import Place, ScenarioName, Selector
from matrix.spec.waivers import Waiver
from matrix.store.decisions import Change, ChangeKind, Decision, Qualification, Side
from matrix.store.results import CellResult, Run
from matrix.verdicts import Verdict

_Waivers = list[tuple[Waiver, Selector]]


@dataclass(frozen=True)
class Column:
    """One torch of one run."""

    run: Run
    label: str

    @cached_property
    def cells(self) -> dict[Place, CellResult]:
        """By their place on the other axes, which they share with their counterparts in another column."""
        return {cell.place.without("torch"): cell for cell in self.run.cells if cell.torch == self.label}

    @cached_property
    def name(self) -> str:
        version = next((cell.torch_version for cell in self.cells.values() if cell.torch_version), None)
        return (
            self.label
            if not version or version.startswith(self.label.split("#")[0])
            else f"{self.label} ({version})"
        )

    def siblings(self, cell: CellResult, role: str) -> list[CellResult]:
        """The cells of this scenario's variants with that role, on the same axes."""
        place = cell.place.without("torch")
        names = [ScenarioName(name) for name, about in self.run.scenarios.items() if about.role == role]
        others = [n for n in names if n.variant and n.family == place.scenario.family and n != cell.scenario]
        keys = [replace(place, scenario=name) for name in others]
        return [self.cells[key] for key in keys if key in self.cells]


def qualify(before: Column, after: Column, waivers: Sequence[Waiver] = ()) -> Qualification:
    pairs, selected = _pairs(before, after), _resolved(waivers, after)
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
    )


def attempts_wanted(before: Column, after: Column, waivers: Sequence[Waiver]) -> dict[str, More]:
    """By cell id: what must run before the decision is more than luck."""
    wanted, selected = {}, _resolved(waivers, after)
    for old, new in _pairs(before, after):
        finding = classify(old, new)
        if finding.wanted_attempts and not _waiver(new, finding, selected):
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


def _pairs(before: Column, after: Column) -> list[tuple[CellResult, CellResult]]:
    return [_pair(before, after, key) for key in {**before.cells, **after.cells}]


def _pair(before: Column, after: Column, key: Place) -> tuple[CellResult, CellResult]:
    present = before.cells.get(key) or after.cells[key]
    absent = CellResult(
        **present.model_dump(include={"scenario", "params", "torch", "backend", "world_size", "optional"}),
        id="",
        verdict=present.verdict if present.verdict is Verdict.NOT_APPLICABLE else Verdict.UNTESTED,
        reason="only one of the runs has this cell",
    )
    return before.cells.get(key, absent), after.cells.get(key, absent)


def _finding(old: CellResult, new: CellResult, scenario_ran: bool) -> Finding:
    if not scenario_ran and new.verdict is Verdict.NOT_APPLICABLE and new.attempts:
        # Its script wants a backend or a world size that no cell had. Other scenarios cannot speak for it.
        return Finding(ChangeKind.UNJUDGED, "incomplete")
    return classify(old, new)


def _waiver(cell: CellResult, finding: Finding, waivers: _Waivers) -> Waiver | None:
    if finding.effect == "go" or finding.kind is ChangeKind.UNJUDGED:
        return None
    return next((waiver for waiver, selector in waivers if selector.covers(cell.place)), None)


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
    untested = (cell for pair in pairs for cell in pair if cell.verdict is Verdict.UNTESTED and cell.optional)
    gaps = list(dict.fromkeys(f"{cell.backend} ({cell.reason})" for cell in untested))
    if not gaps and not any(new.backend == "nccl" for _, new in compared):
        gaps.append("nccl (it did not run)")
    if forked := sum(not any(attempt.fresh for attempt in new.attempts) for _, new in compared):
        gaps.append(f"interpreter teardown in {forked} forked cells (--fresh covers it)")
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
    return [*warnings, *dict.fromkeys(note for note in notes if note.startswith((LEFT_BEHIND, SURVIVED)))]
