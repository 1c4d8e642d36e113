"""Which two cells each question about an upgrade sets against each other."""

from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from typing import Any, Literal

from matrix.core.place import Place
from matrix.core.verdicts import Verdict
from matrix.judging.attempts import was_skipped
from matrix.spec.handoff import WRITER, without_the_writer
from matrix.store.decisions import ChangeKind
from matrix.store.results import Attempt, CellResult, ScenarioInfo
from matrix.upgrade.sides import CellPair, Side, counterparts
from matrix.upgrade.verdict_change import UNCHANGED, VerdictChange, classify, never_got_going


class CheckpointFlow(Enum):
    PLAIN = "the same cell on both sides"
    OWN = "each side reads its own checkpoint"
    FORWARD = "both read the old side's"
    BACK = "both read the target's"


@dataclass(frozen=True)
class Stage:
    """The attempts that passed, or for a checkpoint, the one or the other half of them."""

    name: Literal["write", "read"] | None
    control: list[Attempt]
    subject: list[Attempt]


@dataclass(frozen=True)
class Pair:
    old: CellResult
    new: CellResult
    about: ScenarioInfo
    flow: CheckpointFlow = CheckpointFlow.PLAIN

    @property
    def goes_back(self) -> bool:
        return self.flow is CheckpointFlow.BACK

    @property
    def control_first(self) -> CellPair:
        """The cell that sets the standard, and the one that must meet it."""
        return (self.new, self.old) if self.goes_back else (self.old, self.new)

    @property
    def gates(self) -> bool:
        return not self.goes_back or self.about.require_rollback

    @property
    def place_keys(self) -> dict[str, Any]:
        return self.new.model_dump(include={"scenario", "params", "backend", "world_size"})

    @property
    def stages(self) -> list[Stage]:
        """Empty unless both cells have passed."""
        control, subject = (cell.passing for cell in self.control_first)
        if not (control and subject):
            return []
        if self.flow is not CheckpointFlow.OWN:
            return [Stage("read" if self.about.handoff else None, control, subject)]
        written = ([each.writing for each in side if each.writing] for side in (control, subject))
        return [Stage("write", *written), Stage("read", control, subject)]

    @cached_property
    def verdict_change(self) -> VerdictChange:
        was_refused = self.about.built_in and self.old.verdict is Verdict.UNSUPPORTED
        if was_refused and self.new.optional and was_skipped(self.new):
            return UNCHANGED  # no job can rely on a call that was refused; it is named as not covered
        change = classify(*self.control_first)
        if not self.goes_back:
            if change.effect == "go" and self.new.passing and never_got_going(self.old, self.about):
                return VerdictChange(ChangeKind.UNJUDGED, "incomplete", old_never_got_going=True)
            return change
        if change.effect == "go" or not self.new.passing:  # what the target cannot read itself is told there
            return UNCHANGED
        return change if self.gates else replace(change, attempts_up_to=0)


@dataclass(frozen=True)
class Comparison:
    """What every question is asked about."""

    before: Side
    after: Side
    pairs: list[Pair] = field(default_factory=list)
    # Checkpoints that never went that way, each with the cells that there are.
    missing: list[Pair] = field(default_factory=list)


def comparison_of(before: Side, after: Side) -> Comparison:
    found, by_writer = Comparison(before, after), dict[Place, dict[str, CellPair]]()
    abouts: dict[str, ScenarioInfo] = {}
    other_targets = set(before.run.labels) - {before.label, after.label}
    for old, new in counterparts(before, after):
        if not new.id and old.params.get(WRITER) in other_targets:
            continue  # no checkpoint passes between targets
        about = abouts.get(new.scenario) or abouts.setdefault(new.scenario, after.run.about(new.scenario))
        if about.handoff and (writer := new.params.get(WRITER)) in (before.label, after.label):
            others = without_the_writer(new.params)
            row = replace((new if new.id else old).place.without("torch"), params=others)
            by_writer.setdefault(row, {})[str(writer)] = old, new
        else:
            found.pairs.append(Pair(old, new, about))
    for row, readers in by_writer.items():
        forward, back, about = readers.get(before.label), readers.get(after.label), abouts[row.scenario]
        some = next(iter(readers.values()))
        old, new = (forward or some)[0], (back or some)[1]
        if (forward and back) or not (old.id and new.id):
            found.pairs.append(Pair(old, new, about, CheckpointFlow.OWN))
        for flow, cells in ((CheckpointFlow.FORWARD, forward), (CheckpointFlow.BACK, back)):
            if cells is None or forward is back or not all(cell.id for cell in cells):
                if old.verdict.ran and new.verdict.ran:
                    found.missing.append(Pair(old, new, about, flow))
            elif not _nothing_to_read(pair := Pair(*cells, about, flow)):
                found.pairs.append(pair)
    return found


def _nothing_to_read(pair: Pair) -> bool:
    """What the writer could not do is told where each side reads its own."""
    control, _ = pair.control_first
    if control.verdict is Verdict.NOT_APPLICABLE:
        return True
    never_written = bool(control.attempts) and all(each.stage == "write" for each in control.attempts)
    return never_written and (pair.goes_back or control.verdict is not Verdict.OTHER_FAILURE)
