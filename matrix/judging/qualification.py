"""The cells of two torch builds to a decision."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from matrix.judging.changes import classify
from matrix.spec.waivers import Waiver
from matrix.store.decisions import Change, ChangeKind, Decision, Qualification, Side
from matrix.store.results import CellResult, Run
from matrix.verdicts import Verdict

Key = tuple[str, tuple[tuple[str, str], ...], str, int, int | None]


def key_of(cell: CellResult, scenario: str | None = None) -> Key:
    params = tuple(sorted(cell.params.items()))
    return scenario or cell.scenario, params, cell.backend, cell.world_size, cell.nodes_asked


@dataclass(frozen=True)
class Column:
    """One torch of one run."""

    run: Run
    label: str

    @cached_property
    def cells(self) -> dict[Key, CellResult]:
        return {key_of(cell): cell for cell in self.run.cells if cell.torch == self.label}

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
        family = cell.scenario.partition("/")[0] + "/"
        names = [n for n, about in self.run.scenarios.items() if n.startswith(family) and about.role == role]
        keys = [key_of(cell, name) for name in names if name != cell.scenario]
        return [self.cells[key] for key in keys if key in self.cells]


def qualify(before: Column, after: Column, waivers: Sequence[Waiver] = ()) -> Qualification:
    pairs = [_pair(before, after, key) for key in {**before.cells, **after.cells}]
    changes = [change for old, new in pairs if (change := _change(old, new, after, waivers))]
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
        warnings=_warnings(before, after, waivers, changes),
        changes=changes,
    )


def _pair(before: Column, after: Column, key: Key) -> tuple[CellResult, CellResult]:
    present = before.cells.get(key) or after.cells[key]
    absent = CellResult(
        **present.model_dump(include={"scenario", "params", "torch", "backend", "world_size", "optional"}),
        id="",
        verdict=present.verdict if present.verdict is Verdict.NOT_APPLICABLE else Verdict.UNTESTED,
        reason="only one of the runs has this cell",
    )
    return before.cells.get(key, absent), after.cells.get(key, absent)


def _change(old: CellResult, new: CellResult, after: Column, waivers: Sequence[Waiver]) -> Change | None:
    might_be_a_fix = old.verdict.fails and new.verdict is Verdict.PASSED
    control_fails = might_be_a_fix and any(
        control.verdict.fails for control in after.siblings(new, "control")
    )
    kind, effect = classify(old, new, control_fails)
    if kind is None:
        return None
    covering = (w for w in waivers if w.covers(new.scenario, new.params, new.backend, new.world_size))
    waiver = next(covering, None) if effect == "no-go" else None
    return Change(
        scenario=new.scenario,
        params=new.params,
        backend=new.backend,
        world_size=new.world_size,
        change=kind,
        from_=Side(id=old.id or None, verdict=old.verdict),
        to=Side(id=new.id or None, verdict=new.verdict),
        waived=waiver is not None,
        waiver=waiver.reason if waiver else None,
        effect="go" if waiver else effect,
        detail="it passes, but its control fails" if control_fails else _detail(kind, old, new),
    )


def _detail(kind: ChangeKind, old: CellResult, new: CellResult) -> str | None:
    if unknown := [cell for cell in (new, old) if cell.verdict in (Verdict.UNTESTED, Verdict.INFRA_ERROR)]:
        return f"{unknown[0].verdict}: {unknown[0].reason}"
    shown = old if kind is ChangeKind.FIX else new
    detail = shown.cause.summary() if shown.cause else shown.reason
    if kind is ChangeKind.UNJUDGED:
        return f"it tested nothing, failing on both sides in an undocumented way: {detail}"
    if shown.verdict is Verdict.FLAKY:
        detail = f"in {shown.hits} of {len(shown.attempts)} attempts: {detail}"
    return f"intermittent, so it does not gate: {detail}" if old.intermittent or new.intermittent else detail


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


def _warnings(before: Column, after: Column, waivers: Sequence[Waiver], changes: list[Change]) -> list[str]:
    warnings = [
        f"the waiver for {waiver.scenario} matches no regression"
        for waiver in waivers
        if not any(c.waived and waiver.covers(c.scenario, c.params, c.backend, c.world_size) for c in changes)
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
    return warnings
