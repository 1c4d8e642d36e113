"""A bisection as a short note."""

from matrix.core.text import listed, without_incidentals, wrap
from matrix.reports.entries import where
from matrix.spec.handoff import WRITER
from matrix.store.decisions import Bisection, Boundary

_ERRORS_SHOWN = 3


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
    lines = []
    for text, members in grouped.items():
        lines += [f"{bisection.scenario}: {text} ({where(members)})", *_errors(members)]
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


def _errors(boundaries: list[Boundary]) -> list[str]:
    """Quote each error once, whichever rank met it first."""
    told: dict[str, str] = {}
    for each in boundaries:
        if each.error:
            place = f" at {each.at}" if each.at else ""
            told.setdefault(without_incidentals(each.error), f"  It followed this{place}: {each.error}")
    return list(told.values())[:_ERRORS_SHOWN]
