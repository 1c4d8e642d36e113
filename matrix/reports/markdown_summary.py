"""A decision in Markdown: one screen, with what did not fit folded below it."""

from matrix.reports import checkpoint_grid, terminal
from matrix.reports.entries import Item
from matrix.reports.excerpts import excerpt
from matrix.reports.markup import escape, folded, link, table
from matrix.reports.summary import Length, Summary, in_a_line, summary_of
from matrix.store.decisions import Qualification
from matrix.upgrade.sides import Side

_MAX_DETAIL, _MAX_LINE = 500, 160


def blocks_of(qualification: Qualification, after: Side) -> list[str]:
    shown = terminal.fitting(qualification, after)
    blocks = [f"## {escape(shown.headline)}", escape(shown.why), _list(shown.what_ran)]
    blocks += [_section(title, items, shown.length_of(title)) for title, items in shown.blockers.items()]
    blocks += _own_numbers(shown)
    blocks += [_section(title, items, shown.length_of(title)) for title, items in shown.rest.items()]
    blocks += [f"### Builds\n{_list(shown.builds)}"] if shown.builds else []
    left_out = [
        _section(title, items, Length.FULL)
        for title, items in summary_of(qualification, after).sections.items()
        if shown.length_of(title) is not Length.FULL or items != shown.sections[title]
    ]
    blocks += [folded("Each entry in full", "\n\n".join(left_out))] if left_out else []
    return list(filter(None, blocks))


def _list(texts: list[str], indent: str = "") -> str:
    return "\n".join(f"{indent}- {escape(text)}" for text in texts)


def _section(title: str, items: list[Item], length: Length) -> str:
    if length is Length.NAMES:
        return f"**{title} ({len(items)}):** {escape(terminal.names_among(items))}"
    if length is Length.LINE:
        texts = [in_a_line(item) for item in items]
        lines = [_list([text if len(text) <= _MAX_LINE else f"{text[:_MAX_LINE]}…" for text in texts])]
    else:
        lines = list(map(_in_full, items))
    return "\n".join([f"### {title} ({len(items)})", *lines])


def _in_full(item: Item) -> str:
    first = [f"- **{escape(item.scenario)}**", item.where and f"({escape(item.where)})"]
    details = [f"reached by {item.reached}"] if item.reached else []
    details += [excerpt(detail, _MAX_DETAIL) for detail in item.details]
    lines = [" ".join(filter(None, [*first, item.source and link(item.source)])), _list(details, "  ")]
    return "\n".join(filter(None, lines))


def _own_numbers(summary: Summary) -> list[str]:
    rows = [f"{_list([name])}\n{_list(texts, '  ')}".rstrip() for name, texts in summary.measured.items()]
    blocks = ["\n".join(["### Measured", *rows])] if rows else []
    return [*blocks, *grid_blocks(summary.grids)]


def grid_blocks(grids: checkpoint_grid.Grids, most: int | None = None) -> list[str]:
    blocks = []
    for grid in grids.all[:most]:
        blocks += [escape(grid.title), table([checkpoint_grid.CORNER, *grid.readers], grid.texts())]
    causes = (f"{number}. {escape(cause)}" for number, cause in enumerate(grids.causes[:most], 1))
    return list(filter(None, [*blocks, "\n".join(causes), *map(escape, grids.footnotes)]))
