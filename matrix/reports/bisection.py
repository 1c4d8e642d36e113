"""A bisection as a short note."""

from matrix.core.text import listed, wrap
from matrix.reports.entries import where
from matrix.spec.handoff import WRITER
from matrix.store.decisions import Bisection, Boundary


def render(bisection: Bisection) -> str:
    grouped: dict[str, list[Boundary]] = {}
    for boundary in bisection.boundaries:
        text = f"{boundary.from_} on {boundary.before}, {boundary.to} on {boundary.after}"
        if boundary.detail and boundary.from_ is boundary.to:
            text = f"it changes between {boundary.before} and {boundary.after}. {boundary.detail}"
        if WRITER in boundary.params:
            text = f"reading what {boundary.params[WRITER]} wrote, {text}"
        skipped = f"; {listed(boundary.skipped)} could not be judged" if boundary.skipped else ""
        grouped.setdefault(text + skipped, []).append(boundary)
    lines = [f"{bisection.scenario}: {text} ({where(members)})" for text, members in grouped.items()]
    if not bisection.answered:
        lines = [f"{bisection.scenario}: no answer, since fewer than two releases could be judged."]
    elif not lines:
        lines = [f"{bisection.scenario}: no change of verdict among the releases tried."]
    lines += [f"Not judged: {reason}." for reason in bisection.not_judged]
    if bisection.not_tried:
        lines.append(
            f"Not tried: {', '.join(bisection.not_tried)}. A bug can come and go there: see --exhaustive."
        )
    return "\n".join(map(wrap, lines))
