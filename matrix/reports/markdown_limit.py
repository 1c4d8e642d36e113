"""Fit a Markdown report into a pull-request comment, by leaving out whole entries.

All that grows with the run is an entry of a `Section`. Each section gets an *allowance* of bytes, and the
largest allowances with which the finished text fits are found by bisection.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from matrix.reports.markup import folded

# A comment holds 65,536 characters, and whoever posts it may add a line. Bytes are never fewer than
# characters, however those are counted. A job summary holds 1 MiB.
MAX_BYTES = 65_000
_FIRST_ALLOWANCE = 1_500  # so that many blockers do not hide that there are warnings
_SHORTEST_LINE = 200
_WHERE = "`matrix report RUN --all`, `--format html` and the run folder's JSON files have the rest."


class Line(str):
    """An entry of escaped prose, which stays valid if it ends at any space."""


@dataclass(frozen=True)
class Section:
    name: str  # for the list of what was left out
    entries: Sequence[str]  # whole blocks, rows or list items, of which the last go first
    head: str = ""  # shown only with an entry
    gap: str = "\n\n"
    decides: bool = False  # it holds the decision or what blocks it


@dataclass(frozen=True)
class Fold:
    title: str
    parts: Sequence["Part"]


Part = str | Section | Fold  # a plain string is always shown, so it must not depend on the run


def fitted(parts: Sequence[Part], limit: int = MAX_BYTES) -> str:
    """Give a little to every section, then all that they need to those that decide, and share the rest."""

    def text(deciding: int, other: int) -> str:
        left_out: list[str] = []
        body = _joined(parts, deciding, other, left_out)
        note = f"\n\n**Shortened to fit a pull-request comment.** Left out: {'; '.join(left_out)}. {_WHERE}"
        return body + (note if left_out else "") + "\n"

    def largest(least: int, most: int, text_with: Callable[[int], str]) -> int:
        if _size(text_with(most)) <= limit:
            return most
        return least + bisect_left(range(least + 1, most), True, key=lambda n: _size(text_with(n)) > limit)

    first = largest(0, _FIRST_ALLOWANCE, lambda allowance: text(allowance, allowance))
    deciding = largest(first, 2 * limit, lambda allowance: text(allowance, first))
    return text(deciding, largest(first, 2 * limit, lambda allowance: text(deciding, allowance)))


def _joined(parts: Sequence[Part], deciding: int, other: int, left_out: list[str]) -> str:
    blocks = []
    for part in parts:
        if isinstance(part, Section):
            blocks.append(_within(part, deciding if part.decides else other, left_out))
        elif isinstance(part, Fold):
            body = _joined(part.parts, deciding, other, left_out)
            blocks.append(body and folded(part.title, body))
        else:
            blocks.append(part)
    return "\n\n".join(filter(None, blocks))


def _within(section: Section, allowance: int, left_out: list[str]) -> str:
    """The section's first entries. What it loses is added to `left_out`."""
    kept: list[str] = []
    room, has_cut_a_line = allowance - _size(section.head), False
    for entry in section.entries:
        size = _size(entry + section.gap)
        if size > room:
            if isinstance(entry, Line) and room >= 2 * _SHORTEST_LINE:
                entry, has_cut_a_line = _start_of(entry, room // 2), True  # half, for the lines after it
            elif size > allowance:
                continue  # one giant must not hide those after it
            else:
                break
        kept.append(entry)
        room -= _size(entry + section.gap)
    blocks = [section.gap.join(filter(None, [section.head, *kept]))] if kept else []
    if missing := len(section.entries) - len(kept):
        left_out.append(f"{missing:,} of {len(section.entries):,} {section.name}")
        blocks.append(f"*Left out: {left_out[-1]}.*")
    if has_cut_a_line:
        left_out.append(f"the ends of long {section.name}")
    return "\n\n".join(blocks)


def _start_of(line: str, size: int) -> str:
    start = line.encode(errors="replace")[:size].decode(errors="ignore").rpartition(" ")[0]
    return f"{start} … ({len(line) - len(start):,} more characters)"


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))
