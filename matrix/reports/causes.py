"""A cause in words: how it leads the answer, where it begins, and what it leads to."""

import re

from matrix.core.text import some_of
from matrix.store.decisions import Change, Qualification, RootCause

_LEADING = 2
_PHASES = {
    "init": "while the job sets up",
    "data": "while it loads data",
    "forward": "in the forward pass",
    "backward": "in the backward pass",
    "optimizer": "in the optimizer",
}
_MEASURES = {"seconds": "time", "peak_memory": "memory", "job.work": "work", "job.errors": "survived errors"}
_FIRST_RANK = re.compile(r"^rank \d+: ")


def deciding(qualification: Qualification) -> list[RootCause]:
    """The causes of a no-go, or of an incomplete answer."""
    return [cause for cause in qualification.causes if cause.effect == qualification.decision != "go"]


def leading(qualification: Qualification) -> list[RootCause]:
    """Those whose summaries stand under the decision, so that their entries need not repeat them."""
    return deciding(qualification)[:_LEADING]


def label(cause: RootCause, qualification: Qualification) -> str | None:
    """What ties an entry to its summary, where several lead."""
    led = leading(qualification)
    return f"cause {led.index(cause) + 1}" if cause in led and led[1:] else None


def origin(cause: RootCause) -> str | None:
    when = _PHASES[cause.phase] if cause.phase else None
    if cause.step is not None and cause.phase != "init":
        when = (
            f"{when} of step {cause.step}"
            if cause.phase in ("forward", "backward")
            else ", ".join(filter(None, [when, f"at step {cause.step}"]))
        )
    parts = [
        cause.at,
        f"{cause.call} in the model's `{cause.module}`"
        if cause.call and cause.module
        else cause.call or cause.module,
        when,
        None if cause.rank is None else f"on rank {cause.rank}",
    ]
    return f"Where: {', '.join(filter(None, parts))}." if any(parts[:3]) else None


def consequences(cause: RootCause, changes: list[Change]) -> str | None:
    """The first change in full, and the others by name."""
    if not changes:
        return None
    first, *others = changes
    detail = (first.detail or "").rstrip(".")
    is_told = _FIRST_RANK.sub("", detail) in cause.summary
    names = [name for name in dict.fromkeys(map(_name, others)) if name and name != _name(first)]
    sentences = [] if is_told else [f"Effect: {detail}."]
    if first.from_.verdict is first.to.verdict and first.to.how:  # it only fails in a worse way
        sentences.append(f"It was {first.before_and_now}.")
    sentences += [f"It also changes {some_of(names, 4)}."] if names else []
    return " ".join(sentences) or None


def _name(change: Change) -> str | None:
    return change.metric and _MEASURES.get(change.metric, change.metric)
