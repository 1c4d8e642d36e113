"""The origin of a difference as a cause, in words."""

from collections.abc import Iterator
from typing import Any, Literal

from matrix.core.text import counted, ranks_in_words
from matrix.rankside.trace_records import (
    ARRIVAL,
    BACKWARD,
    CHOICE,
    COMPILED,
    GENERATOR,
    GRADIENT,
    NUMBER,
    SPAN,
    STEP,
    WEIGHT,
    Event,
)
from matrix.store.decisions import RootCause
from matrix.upgrade.causes.alignment import Call
from matrix.upgrade.causes.differences import kind_of
from matrix.upgrade.causes.flow import Flow
from matrix.upgrade.causes.origins import Origin
from matrix.upgrade.statistics.series import Names

_REDUCE_GRADIENTS = {"DistributedDataParallel", "FullyShardedDataParallel", "fully_shard", "replicate"}
_OUTPUTS = {GRADIENT: "gradients", WEIGHT: "weights"}
_FINEST = 1e-13  # that a sketch tells
_NEARER = 1.2  # times the other side's error
_IF_IT_BLOCKS = {
    "rounding": "Compute that call in a finer type, or accept the difference with a wider --rtol.",
    "random": (
        "Other random numbers are no fault, but they could hide one. "
        "To decide, qualify the job with that randomness turned off, or drawn by NumPy."
    ),
}
_PROOFS = {
    "replay": "The call was replayed on both releases with the same inputs",
    "equal inputs": "Its inputs were the same on both sides, bit for bit",
    "jump": "Its inputs differed by far too little to explain that",
}


def cause_of(
    origin: Origin, same: list[Origin], flow: Flow, names: Names, job: str, blocks: bool
) -> RootCause:
    """`same`: wherever that line was an origin."""
    call, name = origin.call, _name(origin.call, flow)
    nearer = _nearer(origin)
    return RootCause(
        scenario=job,
        kind=origin.kind,
        call=name,
        **place_of(call),
        summary=f"{_subject(call, name)} {_deed(origin, names)}.",
        evidence=[f"{each}." for each in _evidence(origin, same, names, nearer)],
        next_step=_next_step(origin, name, blocks),
        right_side=nearer,
        ratio=origin.difference.ratio and float(f"{origin.difference.ratio:.4g}")
        if origin.kind == "behaviour"
        else None,
    )


def place_of(call: Call) -> dict[str, Any]:
    event = call.new
    return {
        "phase": event.phase,
        "step": event.step,
        "rank": call.rank.number,
        "module": call.module,
        "at": event.at,
    }


def how_far(call: Call) -> str:
    """Describe the earliest call at which a difference was seen, for one whose origin was not found."""
    event, where = call.new, _where(call.new)
    if event.kind == ARRIVAL and event.phase == "backward":
        return f"The first difference is in the gradients{where}, and no traced call of that pass made it."
    extras = [each for _, new in call.inputs.unequal if (each := call.rank.unmatched_writer(new.source))]
    if any(each.kind == ARRIVAL for each in (event, *extras)):
        return (
            f"The difference comes into {event.name}{where} from outside the traced calls, "
            "as from NumPy, a file or a DataLoader's workers."
        )
    if extras:
        extra = f"{extras[0].name}{_where(extras[0])}"
        return f"It comes from {extra}, which the old side does not call in that way."
    if event.kind == BACKWARD:
        return f"The gradient already differs as it comes back to {event.name}{where}."
    if not call.outputs.is_comparable:
        return f"The search ended at {event.name}{where}, whose results the sides hold in different ways."
    for old, new in call.inputs.unequal:
        if old.form == new.form == NUMBER:
            return f"{event.name}{where} is given {new.sketch[0]:.7g} in place of {old.sketch[0]:.7g}."
        if new.form == CHOICE and kind_of(new) != GENERATOR:
            return f"{event.name}{where} is called with other options on the target."
    why = (
        "in which the sides make other calls" if call.has_unmatched_inside else "whose inputs may differ too"
    )
    return f"The difference is first seen in {event.name}{where}, {why}."


def _name(call: Call, flow: Flow) -> str:
    """`backward` changes the gradients of its own only by reducing them."""
    if (call.new.kind, call.new.name) == (SPAN, "backward"):
        wrappers = {each.new.name for each in flow.calls} & _REDUCE_GRADIENTS
        return wrappers.pop() if len(wrappers) == 1 else call.new.name
    return call.new.name


def _where(event: Event) -> str:
    library = f" (in {event.library})" if event.library else ""
    return f" at {event.at}{library}" if event.at else library


def _subject(call: Call, name: str) -> str:
    event = call.new
    if event.kind == BACKWARD or (event.kind == COMPILED and event.phase == "backward"):
        return f"The backward pass of {name}{_where(event)}"
    return f"In the backward pass{_where(event)}, {name}" if name != event.name else f"{name}{_where(event)}"


def _deed(origin: Origin, names: Names) -> str:
    difference, worst = origin.difference, origin.difference.worst
    if origin.kind == "random":
        what = "draws other random numbers" if worst else "uses up another amount of random numbers"
        return f"{what} from the same seed on {names.new}"
    assert worst is not None
    outputs = "updates" if origin.call.new.kind == STEP else _OUTPUTS.get(kind_of(worst[1]), "results")
    if origin.kind == "rounding":
        how = f"by {share(difference.size)}" if difference.size > _FINEST else "in their last bits"
        return f"rounds otherwise on {names.new}: its {outputs} differ {how}"
    if pair := difference.other_form:
        return f"gives {pair[1].form} on {names.new}, against {pair[0].form} on {names.old}"
    if pair := difference.other_nans:
        count = counted(pair[1].not_finite, "NaN or infinite value")
        return f"gives {count} on {names.new}, against {pair[0].not_finite:,} on {names.old}"
    old, new = worst
    if new.form == NUMBER:
        values = f"{new.sketch[0]:.7g} on {names.new}, against {old.sketch[0]:.7g} on {names.old}"
        return f"sets {kind_of(new)} to {values}"
    if difference.ratio is not None:
        digits = 3 if abs(difference.ratio - 1) > 0.05 else 7
        times = f"{difference.ratio:.{digits}g} times"
        return f"gives {outputs} on {names.new} that are {times} those on {names.old}"
    return (
        f"gives other {outputs} on {names.new} than on {names.old}: they differ by {share(difference.size)}"
    )


def _nearer(origin: Origin) -> Literal["from", "to"] | None:
    if not origin.errors or origin.exact is None or origin.exact.size > origin.difference.size / 2:
        return None
    old, new = origin.errors
    return "to" if old > _NEARER * new else "from" if new > _NEARER * old else None


def _evidence(origin: Origin, same: list[Origin], names: Names, nearer: str | None) -> Iterator[str]:
    yield _PROOFS[origin.proof]
    if origin.errors and origin.exact is not None:
        if origin.exact.size > origin.difference.size / 2:
            yield f"In float64 too they differ, by {share(origin.exact.size)}, so it is no matter of rounding"
        else:
            old, new = map(share, origin.errors)
            verdict = {
                "from": f"{names.old} is nearer",
                "to": f"{names.new} is nearer",
                None: "neither is nearer",
            }
            errors = f"{names.old} is off by {old} and {names.new} by {new}"
            yield f"Against float64, {errors}, so {verdict[nearer]} the truth"
    ranks = {each.call.rank.number for each in same}
    if origin.call.rank.number in ranks and len(ranks) < origin.call.rank.count:
        yield f"It begins on {ranks_in_words(ranks)} alone"


def _next_step(origin: Origin, name: str, blocks: bool) -> str:
    if origin.kind != "behaviour":
        return _IF_IT_BLOCKS[origin.kind] if blocks else "Nothing needs to change."
    if origin.call.new.kind == COMPILED:
        return "Compile smaller parts to narrow it down, and leave out the part that differs."
    return (
        f"Look up {name} in the release notes, and pass what keeps the old behaviour. "
        "If the new one suits you, accept it with a waiver."
    )


def share(part: float) -> str:
    return f"{float(f'{part * 100:.2g}'):g}%" if part >= 1e-4 else f"{part:.1e}".replace("e-0", "e-")
