"""Text from people's files, and plain text for terminals and logs."""

import itertools
import logging
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from matrix.core.errors import InputError

WIDTH = 100
_UNITS = (("GB", 1 << 30), ("MB", 1 << 20), ("KB", 1 << 10))
_INCIDENTAL = re.compile(r"\S*/\S+|0x[0-9a-f]+|(?<![A-Za-z\d])-?\d+(\.\d+)?(e[-+]?\d+)?")
_STYLING = re.compile(r"\x1b\[[\d;:]*m")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def decode(raw: bytes) -> str:
    """By its byte order mark, or else in the first of these encodings that fits. The last always does."""
    from bs4 import UnicodeDammit  # slow to import, and most commands read no such file

    logging.getLogger("bs4.dammit").disabled = True  # it warns about an empty file
    return UnicodeDammit(raw, user_encodings=["utf-8", "windows-1252", "latin-1"]).unicode_markup or ""


def read_text(path: Path | str, limit: int, what: str = "it") -> str:
    """Read at most `limit` bytes, and mend the line ends and the no-break spaces that pasting brings."""
    try:
        with open(path, "rb") as file:
            raw = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read {what}: {error.strerror}") from None
    if len(raw) > limit:
        raise InputError(f"{path}: larger than the limit of {limit >> 20} MB for such a file")
    return re.sub(r"\r\n?", "\n", decode(raw)).replace("\xa0", " ")


def unstyled(text: str) -> str:
    return _STYLING.sub("", text)


def printable(text: str) -> str:
    """Text from scripts stays text: a terminal's styling goes, and other control characters are spelt out."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], unstyled(text))


def without_incidentals(message: str) -> str:
    """Blank the ports, paths and numbers that differ from run to run."""
    return re.sub(r"#(, #)+", "#", _INCIDENTAL.sub("#", message))


def wrap(text: str, first: str = "", rest: str = "  ", lines: int | None = None) -> str:
    return textwrap.fill(
        printable(text),
        WIDTH,
        initial_indent=first,
        subsequent_indent=rest,
        break_on_hyphens=False,
        max_lines=lines,
    )


def fits(table: str) -> bool:
    return all(len(line) <= WIDTH for line in table.splitlines())


def side_by_side(columns: list[int], draw: Callable[[list[int]], str]) -> Iterator[str]:
    """Draw a table in as few parts as fit the width."""
    while columns:
        count = next((n for n in range(len(columns), 1, -1) if fits(draw(columns[:n]))), 1)
        yield "\n".join(line.rstrip() for line in draw(columns[:count]).splitlines())
        columns = columns[count:]


def plural(number: int, noun: str) -> str:
    return noun if number == 1 else f"{noun}s"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {plural(number, noun)}"


def seconds_in_words(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:,.{1 if seconds >= 10 else 2}f} s"


def clock_time(seconds: float) -> str:
    return f"{seconds // 60:.0f}:{int(seconds % 60):02}"


def bytes_in_words(size: float) -> str:
    unit, scale = next((unit, scale) for unit, scale in _UNITS if size >= 10 * scale or unit == "KB")
    return f"{size / scale:,.0f} {unit}"


def listed(items: Iterable[object]) -> str:
    """`a, b and c`."""
    *others, last = [str(item) for item in items] or [""]
    return f"{', '.join(others)} and {last}" if others else last


def ranks_in_words(ranks: Iterable[int]) -> str:
    """`rank 1`, or `ranks 0, 2 and 4 to 63`."""
    ordered, parts = sorted(set(ranks)), list[str]()
    for _, members in itertools.groupby(enumerate(ordered), lambda pair: pair[1] - pair[0]):
        run = [rank for _, rank in members]
        parts += [f"{run[0]} to {run[-1]}"] if len(run) > 2 else map(str, run)
    return f"{plural(len(ordered), 'rank')} {some_of(parts, 8)}"


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "!", "?")) else ".")


def some_of(names: list[str], shown: int = 3) -> str:
    """`a, b, c and 7 more`."""
    more = len(names) - shown
    return listed([*names[:shown], *([f"{more:,} more"] if more > 0 else [])])
