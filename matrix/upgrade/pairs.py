"""Which two cells each question about an upgrade sets against each other."""

from dataclasses import dataclass, field, replace
from enum import Enum

from matrix.core.place import Place
from matrix.core.verdicts import Verdict
from matrix.spec.handoff import WRITER, without_the_writer
from matrix.store.results import CellResult, ScenarioInfo
from matrix.upgrade.sides import CellPair, Side, counterparts


class CheckpointFlow(Enum):
    PLAIN = "the same cell on both sides"
    OWN = "each side reads its own checkpoint"
    FORWARD = "both read the old side's"
    BACK = "both read the target's"


@dataclass(frozen=True)
class Pair:
    old: CellResult
    new: CellResult
    about: ScenarioInfo
    way: CheckpointFlow = CheckpointFlow.PLAIN

    @property
    def control_first(self) -> CellPair:
        """The cell that sets the standard, and the one that must meet it."""
        return (self.new, self.old) if self.way is CheckpointFlow.BACK else (self.old, self.new)

    @property
    def gates(self) -> bool:
        return self.way is not CheckpointFlow.BACK or self.about.require_rollback


@dataclass
class Pairings:
    all: list[Pair] = field(default_factory=list)
    # Checkpoints that never went that way, each with the cells that there are.
    missing: list[Pair] = field(default_factory=list)


def pairings_of(before: Side, after: Side) -> Pairings:
    found, by_writer = Pairings(), dict[Place, dict[str, CellPair]]()
    abouts: dict[str, ScenarioInfo] = {}
    for old, new in counterparts(before, after):
        about = abouts.get(new.scenario) or abouts.setdefault(new.scenario, after.run.about(new.scenario))
        if about.handoff and (writer := new.params.get(WRITER)) in (before.label, after.label):
            others = without_the_writer(new.params)
            row = replace((new if new.id else old).place.without("torch"), params=others)
            by_writer.setdefault(row, {})[str(writer)] = old, new
        else:
            found.all.append(Pair(old, new, about))
    for row, pairs in by_writer.items():
        forward, back, about = pairs.get(before.label), pairs.get(after.label), abouts[row.scenario]
        some = next(iter(pairs.values()))
        old, new = (forward or some)[0], (back or some)[1]
        if (forward and back) or not (old.id and new.id):
            found.all.append(Pair(old, new, about, CheckpointFlow.OWN))
        for way, pair in ((CheckpointFlow.FORWARD, forward), (CheckpointFlow.BACK, back)):
            if pair is None or forward is back or not all(cell.id for cell in pair):
                found.missing += [Pair(old, new, about, way)] * (old.verdict.ran and new.verdict.ran)
            elif not _nothing_to_read(pairing := Pair(*pair, about, way)):
                found.all.append(pairing)
    return found


def _nothing_to_read(pairing: Pair) -> bool:
    """What the writer could not do is told where each side reads its own."""
    control, _ = pairing.control_first
    if control.verdict is Verdict.NOT_APPLICABLE:
        return True
    never_written = bool(control.attempts) and all(each.stage == "write" for each in control.attempts)
    return never_written and (
        pairing.way is CheckpointFlow.BACK or control.verdict is not Verdict.OTHER_FAILURE
    )
