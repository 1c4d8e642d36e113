"""A part of an answer that is a short table, with a sentence or two."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from matrix.core.text import printable, wrap
from matrix.reports.markdown_limit import Line, Section
from matrix.reports.markup import escape, table_head, table_row

_WIDEST_COLUMN = 36


@dataclass(frozen=True)
class Listing:
    title: str
    headers: Sequence[str]  # a terminal shows none
    rows: Sequence[Sequence[str]]  # the last cell of each is prose
    notes: Sequence[str] = ()  # sentences that follow the rows
    left_out: int = 0

    def cut_to(self, rows: int) -> "Listing":
        return replace(self, rows=self.rows[:rows], left_out=self.left_out + len(self.rows[rows:]))

    @property
    def closing(self) -> list[str]:
        return [*([f"And {self.left_out:,} more."] if self.left_out and self.rows else []), *self.notes]


def as_lines(listing: Listing) -> list[str]:
    """Line up the short cells, and wrap the prose beside them, or below them if they leave no room."""
    rows = [list(map(printable, row)) for row in listing.rows]
    widths = [max(map(len, column)) for column in zip(*(row[:-1] for row in rows), strict=True)]
    lines = [wrap(listing.title)]
    for *cells, prose in rows:
        if sum(widths) <= _WIDEST_COLUMN:
            start = "  " + "".join(f"{cell:{width}}  " for cell, width in zip(cells, widths, strict=True))
            lines.append(wrap(prose, start, " " * len(start)) or start.rstrip())
        else:
            lines += filter(None, ["  " + "  ".join(filter(None, cells)), wrap(prose, "    ", "      ")])
    return lines + [wrap(text, "  ", "    ") for text in listing.closing]


def as_markdown(listing: Listing, decides: bool = False) -> list[Section]:
    heading, name = f"### {escape(listing.title)}", f'rows under "{listing.title}"'
    rows = list(map(table_row, listing.rows))
    closing = [Line(escape(text)) for text in listing.closing]
    return [
        Section(name, rows, f"{heading}\n\n{table_head(listing.headers)}", "\n", decides),
        Section(name, closing if rows else [Line(heading), *closing], decides=decides),
    ]
