"""A qualification or a bisection as a short note."""

from matrix.core.text import listed, printable, some_of, wrap
from matrix.reports import checkpoint_grid
from matrix.reports.entries import Item, where
from matrix.reports.summary import Length, Summary, ever_shorter, in_a_line, name_of, summary_of
from matrix.spec.handoff import WRITER
from matrix.store.decisions import Bisection, Boundary, Qualification
from matrix.upgrade.sides import Side

SCREEN_LINES = 48
SHORTENED = "Shortened to fit a screen: `matrix report RUN --all` and `--format html` have it all."
_NAMES_SHOWN = 3


def render(
    qualification: Qualification, after: Side, with_grids: bool = True, everything: bool = False
) -> str:
    return _text((summary_of if everything else fitting)(qualification, after), with_grids)


def fitting(qualification: Qualification, after: Side) -> Summary:
    """The fullest summary that fits a screen."""
    for summary in ever_shorter(qualification, after):
        if _text(summary, True).count("\n") < SCREEN_LINES:
            break
    return summary


def names_among(items: list[Item]) -> str:
    return some_of(list(dict.fromkeys(map(name_of, items))), _NAMES_SHOWN)


def _text(summary: Summary, with_grids: bool) -> str:
    measured = [
        line
        for name, texts in summary.measured.items()
        for line in (wrap(name, "  ", "      "), *(wrap(text, "    ", "      ") for text in texts))
    ]
    blocks = [
        [wrap(summary.headline), wrap(summary.why, rest="")],
        [wrap(line) for line in summary.what_ran],
        *(_section(title, items, summary.length_of(title)) for title, items in summary.blockers.items()),
        ["Measured", *measured] if measured else [],
        [checkpoint_grid.render(summary.grids)] if with_grids and summary.grids.all else [],
        *(_section(title, items, summary.length_of(title)) for title, items in summary.rest.items()),
        [*(wrap(line) for line in summary.builds), *([SHORTENED] if summary.is_shortened else [])],
    ]
    return "\n\n".join("\n".join(lines) for lines in blocks if lines)


def _section(title: str, items: list[Item], length: Length) -> list[str]:
    lines = [f"{title} ({len(items)})"]
    if length is Length.NAMES:
        return [wrap(f"{lines[0]}: {names_among(items)}")]
    for item in items:
        if length is Length.LINE:
            lines.append(wrap(in_a_line(item), "  ", "      ", lines=2 if item.reached else 1))
            continue
        lines.append(wrap(f"{item.scenario} ({item.where})" if item.where else item.scenario, "  ", "      "))
        lines += [wrap(f"reached by {item.reached}", "    ", "      ")] if item.reached else []
        lines += [wrap(detail, "    ", "      ", lines=6) for detail in item.details]
        lines += [f"    {printable(item.source)}"] if item.source else []
    return lines


def render_bisection(bisection: Bisection) -> str:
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
