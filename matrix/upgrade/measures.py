"""What the attempts of two cells offer to compare, and what comes of comparing it."""

from dataclasses import dataclass
from typing import Any, Literal

from matrix.core.verdicts import Verdict
from matrix.store.decisions import Decision
from matrix.store.results import Attempt, CellResult
from matrix.upgrade.pairs import CheckpointFlow, Pair


@dataclass(frozen=True)
class Stage:
    """The attempts that passed, or for a checkpoint, the one or the other half of them."""

    name: Literal["write", "read"] | None
    control: list[Attempt]
    subject: list[Attempt]


@dataclass(frozen=True)
class NumberFinding:
    metric: str
    effect: Decision
    detail: str
    step: int | None = None
    wanted: int = 0  # attempts on each side, or for time and memory, rounds


def stages_of(pairing: Pair) -> list[Stage]:
    """None unless both cells have passed."""
    control, subject = map(passing, pairing.control_first)
    if not (control and subject):
        return []
    if pairing.way is not CheckpointFlow.OWN:
        return [Stage("read" if pairing.about.handoff else None, control, subject)]
    written = ([each.writing for each in side if each.writing] for side in (control, subject))
    return [Stage("write", *written), Stage("read", control, subject)]


def passing(cell: CellResult) -> list[Attempt]:
    return [each for each in cell.attempts if each.verdict is Verdict.PASSED] if cell.verdict.ran else []


def place_keys(cell: CellResult) -> dict[str, Any]:
    return cell.model_dump(include={"scenario", "params", "backend", "world_size"})
