"""A qualification as a short note."""

from matrix.core.text import printable, some_of, wrap
from matrix.reports import checkpoint_grid
from matrix.reports.excerpts import first_sentences
from matrix.reports.item import Item, by_next_step, in_a_line, in_brief, name_of, place_of
from matrix.reports.listing import as_lines
from matrix.reports.summary import Length, Summary, ever_shorter, summary_of
from matrix.store.decisions import Qualification
from matrix.upgrade.sides import Side

SCREEN_LINES = 48
SHORTENED = "Shortened to fit a screen: `matrix report RUN --all` and `--format html` have it all."
_NAMES_SHOWN, _BLOCKERS_NAMED, _MAX_DETAIL = 3, 25, 550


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


def others_among(items: list[Item]) -> str:
    return f"And {len(items):,} more: {some_of(list(dict.fromkeys(map(name_of, items))), _BLOCKERS_NAMED)}."


def entry_text(item: Item) -> list[str]:
    """The lines of one entry, under its name."""
    texts = [f"reached by {item.reached}"] if item.reached else []
    texts += [text if text == item.cause else first_sentences(text, _MAX_DETAIL) for text in item.lines]
    lines = [wrap(text, "    ", "      ") for text in texts]
    for text, source, _ in item.pointers:
        lines += [
            wrap(text, "    ", "      "),
            *([f"      {printable(source)}"] if source and source != item.source else []),
        ]
    lines += [f"    {printable(item.source)}"] if item.source else []
    return lines + ([wrap(f"Next: {item.next_step}", "    ", "      ")] if item.next_step else [])


def _text(summary: Summary, with_grids: bool) -> str:
    measured = [
        line
        for name, texts in summary.measured.items()
        for line in (wrap(name, "  ", "      "), *(wrap(text, "    ", "      ") for text in texts))
    ]
    blocks = [
        [wrap(summary.headline), *(wrap(text, rest="") for text in summary.why)],
        *map(as_lines, summary.ways_forward),
        [wrap(line) for line in summary.what_ran],
        *(_section(summary, title) for title in summary.blockers),
        *map(as_lines, summary.lookouts),
        ["Measured", *measured] if measured else [],
        [checkpoint_grid.render(summary.grids)] if with_grids and summary.grids.all else [],
        *(_section(summary, title) for title in summary.rest),
        [*(wrap(line) for line in summary.builds), *([SHORTENED] if summary.is_shortened else [])],
    ]
    return "\n\n".join("\n".join(lines) for lines in blocks if lines)


def _section(summary: Summary, title: str) -> list[str]:
    (items, others), length = summary.split(title), summary.length_of(title)
    lines = [f"{title} ({len(items) + len(others)})"]
    if length is Length.NAMES:
        return [wrap(f"{lines[0]}: {names_among(items)}")]
    if length is Length.LINE:
        lines += [wrap(in_a_line(item), "  ", "      ", lines=2 if item.reached else 1) for item in items]
    elif length is Length.BRIEF:
        for members, step in by_next_step(items):
            lines += [wrap(in_brief(item), "  ", "      ") for item in members]
            lines += [wrap(step, "    ", "      ")] if step else []
    else:
        for item in items:
            name = f"{item.scenario} ({place_of(item)})" if place_of(item) else item.scenario
            lines += [wrap(name, "  ", "      "), *entry_text(item)]
    return lines + ([wrap(others_among(others), "  ", "      ")] if others else [])
