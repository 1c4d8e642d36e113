"""A decision in Markdown: one screen, with what did not fit folded below it."""

from dataclasses import replace

from matrix.reports import checkpoint_grid, terminal
from matrix.reports.entries import BLOCKERS
from matrix.reports.excerpts import first_sentences
from matrix.reports.item import Item, by_next_step, in_a_line, in_brief, place_of
from matrix.reports.listing import as_markdown
from matrix.reports.markdown_limit import Fold, Line, Part, Section
from matrix.reports.markup import escape, link, table
from matrix.reports.summary import Length, Summary, summary_of
from matrix.store.decisions import Qualification
from matrix.upgrade.sides import Side

_MAX_DETAIL, _MAX_LINE = 500, 160


def parts_of(qualification: Qualification, after: Side) -> list[Part]:
    shown, whole = terminal.fitting(qualification, after), summary_of(qualification, after)
    decision = [Line(f"## {escape(shown.headline)}"), *(Line(escape(text)) for text in shown.why)]
    in_full = [
        _section(title, Length.FULL, _without_repeated_steps(items), [])
        for title, items in whole.sections.items()
        if shown.length_of(title) is not Length.FULL or items != shown.sections[title]
    ]
    in_full += (part for each in whole.lookouts if each not in shown.lookouts for part in as_markdown(each))
    return [
        Section("lines of the decision", decision, decides=True),
        *(part for each in shown.ways_forward for part in as_markdown(each, decides=True)),
        Section("lines of scope and warnings", _bullets(shown.what_ran), gap="\n"),
        *(_section(title, shown.length_of(title), *shown.split(title)) for title in shown.blockers),
        *(part for each in shown.lookouts for part in as_markdown(each)),
        *_own_numbers(shown),
        *(_section(title, shown.length_of(title), *shown.split(title)) for title in shown.rest),
        Section("lines of builds and packages", _bullets(whole.builds), "### Builds", "\n"),
        Fold("Each entry in full", in_full),
    ]


def _without_repeated_steps(items: list[Item]) -> list[Item]:
    """Leave a next step that neighbours share to the first of them, so that more of them fit a comment."""
    return [
        replace(item, next_step=None) if at else item
        for members, _ in by_next_step(items)
        for at, item in enumerate(members)
    ]


def _bullets(texts: list[str], indent: str = "") -> list[Line]:
    return [Line(f"{indent}- {escape(text)}") for text in texts]


def _section(title: str, length: Length, items: list[Item], others: list[Item]) -> Section:
    name, decides = f'entries under "{title}"', title in BLOCKERS
    if length is Length.NAMES:
        names = Line(f"**{title} ({len(items)}):** {escape(terminal.names_among(items))}")
        return Section(name, [names], decides=decides)
    entries: list[str]
    if length is Length.LINE:
        texts = [in_a_line(item) for item in items]
        entries = [*_bullets([text if len(text) <= _MAX_LINE else f"{text[:_MAX_LINE]}…" for text in texts])]
    elif length is Length.BRIEF:
        entries = [
            line
            for members, step in by_next_step(items)
            for line in [*_bullets(list(map(in_brief, members))), *_bullets([step] if step else [], "  ")]
        ]
    else:
        entries = list(map(_in_full, items))
    entries += _bullets([terminal.others_among(others)]) if others else []
    return Section(name, entries, f"### {title} ({len(items) + len(others)})", "\n", decides)


def _in_full(item: Item) -> str:
    first = [f"- **{escape(item.scenario)}**", place_of(item) and f"({escape(place_of(item))})"]
    details = [f"reached by {item.reached}"] if item.reached else []
    details += [text if text == item.cause else first_sentences(text, _MAX_DETAIL) for text in item.lines]
    name = " ".join(filter(None, [*first, item.source and link(item.source)]))
    pointers = [f"  - {escape(text)} {link(source or '')}".rstrip() for text, source, _ in item.pointers]
    last = [f"  - **Next:** {escape(item.next_step)}"] if item.next_step else []
    return "\n".join([name, *_bullets(details, "  "), *pointers, *last])


def _own_numbers(summary: Summary) -> list[Section]:
    rows = ["\n".join(_bullets([name]) + _bullets(texts, "  ")) for name, texts in summary.measured.items()]
    return [Section('entries under "Measured"', rows, "### Measured", "\n"), *grid_sections(summary.grids)]


def grid_sections(grids: checkpoint_grid.Grids) -> list[Section]:
    tables = [
        f"{escape(grid.title)}\n\n{table([checkpoint_grid.CORNER, *grid.readers], grid.texts())}"
        for grid in grids.all
    ]
    causes = [Line(f"{number}. {escape(cause)}") for number, cause in enumerate(grids.causes, 1)]
    return [
        Section("tables of checkpoints", tables),
        Section("causes of failed checkpoints", causes, gap="\n"),
        Section("notes on checkpoints", [Line(escape(note)) for note in grids.footnotes]),
    ]
