"""Which entry of the catalogue explains a cause."""

import re
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

from matrix.core.observation import Failure, Raised
from matrix.store.decisions import RootCause
from matrix.store.results import Cause, CellResult
from matrix.upgrade.entries import affects

if TYPE_CHECKING:
    from matrix.spec.scenario import Scenario

_END_OF_A_SENTENCE = re.compile(r"(?<=\.) (?=[A-Z])")


def with_its_entry(
    cause: RootCause, old: CellResult, new: CellResult, error: Cause | None = None
) -> RootCause:
    """Add the entry's name, link and cure. `error` is the failure, where the cause is one.

    The entry must hold for just one of the two releases, and be the only one that fits.
    """
    fitting = []
    for entry in _entries():
        if (on_target := affects(entry.definition, new)) == affects(entry.definition, old):
            continue
        affected, other = (new, old) if on_target else (old, new)
        if error:
            is_its_side = _failed_with(affected, error) or (on_target and not _failed_with(other, error))
            fits = is_its_side and _raises(entry, error, affected)
        else:
            fits = _makes(entry, cause, on_target, affected.world_size)
        if fits:
            fitting.append((entry, on_target))
    if len(fitting) != 1:
        return cause
    entry, on_target = fitting[0]
    meaning, keys = _meaning(entry, on_target)
    # An error's own words are quoted whole, since they may hold the cure.
    first, *rest = [cause.summary] if error else _END_OF_A_SENTENCE.split(cause.summary)
    keys["summary"] = f"{first.rstrip('.')}. {meaning}"
    keys["evidence"] = [*rest, *cause.evidence, f"The catalogue's {entry.name}: {entry.definition.title}."]
    return cause.model_copy(update={"known": str(entry.name), "source": entry.definition.source, **keys})


@cache
def _entries() -> list["Scenario"]:
    from matrix.spec.discovery import load_catalogue, load_changes  # a report has no need of it

    rows = (*load_catalogue(), *load_changes())
    return [row for row in rows if not row.name.variant and "sweep" not in row.definition.tags]


def _makes(entry: "Scenario", cause: RootCause, on_target: bool, world_size: int) -> bool:
    ratio = cause.ratio if on_target or not cause.ratio else 1 / cause.ratio
    return any(
        difference.names(cause.call or "")
        and difference.kind == cause.kind
        and difference.phase in (None, cause.phase)
        and difference.allows(ratio, world_size)
        for difference in entry.definition.difference
    )


def _failed_with(cell: CellResult, error: Cause) -> bool:
    outcomes = (rank.outcome for attempt in cell.attempts for rank in attempt.ranks)
    return any(each and each.message == error.message for each in (cell.cause, *outcomes))


def _raises(entry: "Scenario", error: Cause, cell: CellResult) -> bool:
    """A change's signature is written for any job. A bug's judges its own script, so its stack must agree."""
    from matrix.diagnosis.identify import look_up
    from matrix.diagnosis.joblog.reading import read
    from matrix.judging.matching import describes

    message = error.message or ""
    chain = tuple(error.chain) or (Raised((error.exception or "",), message),)
    failure = Failure(
        error.rank, error.kind, 0.0, message, chain=chain, signal=error.signal, traceback=error.traceback
    )
    signatures = (each for each in entry.definition.error if each.describes_a_failure)
    if not any(describes(each, failure) for each in signatures if not each.wrong_result):
        return False
    if entry.definition.changed_in:
        return True
    log = read(error.traceback or f"{error.exception}: {message}")
    return bool(look_up(replace(log, release=cell.torch_version, has_ranks=True), [entry]).matches)


def _meaning(entry: "Scenario", on_target: bool) -> tuple[str, dict[str, Any]]:
    """Say what the entry means for this upgrade, and give the keys of the cause that follow from it."""
    about = entry.definition
    cure: dict[str, Any] = {"next_step": instead} if on_target and (instead := _instead(entry)) else {}
    if about.changed_in:
        predates = "" if on_target else ", which the target predates"
        return f"That is a deliberate change of torch {about.changed_in}{predates}.", cure
    if on_target:
        return "That is a known bug of the target, which the old side lacks.", cure | {"right_side": "from"}
    return "That is the old side's bug, which is fixed in the target, so the target is the right one.", {
        "right_side": "to",
        "next_step": "Take the target's results, and check any setting that was tuned under the bug.",
    }


def _instead(entry: "Scenario") -> str | None:
    """Its own cure, or else that of its first workaround."""
    variants = (keys or {} for keys in entry.definition.variants.values())
    cures = (entry.definition.instead, *(keys.get("instead") for keys in variants))
    return next(filter(None, cures), None)
