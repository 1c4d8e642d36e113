"""Changes that may come from the stand-in's CPU and gloo, and not from what the job does on GPUs."""

from functools import cache
from typing import TYPE_CHECKING

from matrix.core.place import STAND_IN
from matrix.core.probes import Probe
from matrix.judging.stand_in import names_a_device
from matrix.spec.numbers import ERRORS, PEAK_MEMORY, SECONDS
from matrix.store.decisions import Change, ChangeKind
from matrix.store.results import CellResult
from matrix.upgrade.entries import affects
from matrix.upgrade.pairs import Comparison, Pair
from matrix.upgrade.sides import Side

if TYPE_CHECKING:
    from matrix.spec.scenario import Definition

SCOPE = "the training's logic on CPU and gloo"
NOT_COVERED = "CUDA and NCCL, with their numbers, speed, memory and known bugs (the CPU stood in for them)"


def marked(change: Change, pair: Pair, comparison: Comparison) -> Change:
    if (
        change.backend != STAND_IN
        or change.effect == "go"
        or not (pair.old.verdict.ran and pair.new.verdict.ran)
    ):
        return change
    if change.metric in (SECONDS, PEAK_MEMORY):
        return in_doubt(change, "That is the CPU's, and says nothing of a GPU's")
    if change.metric == ERRORS and names_a_device(change.detail or ""):
        return in_doubt(change, "The stand-in may itself be why")
    met = _met(pair.old, comparison.before) | _met(pair.new, comparison.after)
    for name in sorted(met):
        entry = _entry(name)
        faulty = [cell.torch for cell in (pair.old, pair.new) if entry and affects(entry, cell)]
        if entry and len(faulty) == 1:
            words = (
                f"This may be particular to gloo: the job makes a call that torch {faulty[0]} gets wrong "
                f"there ({name}: {entry.title})"
            )
            change = change.model_copy(update={"particular_to_gloo": name})
            is_a_failure = change.metric in (None, ERRORS)
            return in_doubt(change, words) if is_a_failure else _adding(change, words)
    return change


def _adding(change: Change, words: str) -> Change:
    return change.model_copy(update={"detail": ". ".join(filter(None, [change.detail, words]))})


def in_doubt(change: Change, words: str) -> Change:
    return _adding(change, words).model_copy(update={"effect": "incomplete", "change": ChangeKind.UNJUDGED})


def _met(cell: CellResult, side: Side) -> set[str]:
    """The entries whose calls the job made."""
    halves = (half for attempt in cell.attempts for half in (attempt, attempt.writing))
    folders = [side.folder / half.files for half in halves if side.folder and half and half.files]
    return {path.name for folder in folders for path in (folder / Probe.GLOO_FAULTS.value).glob("*/*")}


@cache
def _entry(name: str) -> "Definition | None":
    from matrix.spec.discovery import find_again  # a report has no need of it

    found = find_again(name, (), built_in=True, cwd="")
    return found.definition if found else None
