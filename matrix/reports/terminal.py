"""A qualification as a short note."""

from matrix.core.text import printable, some_of, wrap
from matrix.reports import checkpoint_grid
from matrix.reports.entries import Item
from matrix.reports.summary import Length, Summary, ever_shorter, in_a_line, name_of, summary_of
from matrix.store.decisions import Qualification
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
