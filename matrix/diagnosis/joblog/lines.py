"""A log's lines as their processes wrote them: without colours, prefixes or the breaks of a window."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from matrix.diagnosis.joblog.endings import ending_in
from matrix.diagnosis.joblog.errors import lone_error
from matrix.diagnosis.joblog.prefixes import Fields, Prefixes

# Stands where a line was wrapped and it is not known whether that took a space.
SOFT_BREAK = "\r"
TASKS = ("mpi_rank", "task")  # prefixes whose number is that of a node, if each task is a torchrun
_COLOUR = re.compile(r"(?:\x1b|␛|\^\[|#033)\[[0-9;?]*[A-Za-z]")
# A progress bar, or another rank, leaves its line unfinished.
_NEW_LINE_WITHIN = re.compile(r"(?<=[^\n])(?<!\]:)(?<![\s>:])(?=\[rank\d+\]:)")
_BEGINS_SOMETHING = re.compile(r"\s\s|$|Traceback \(|File \"|[\w.]+(Error|Exception|Warning)\b|\[")
_BOX_EDGES = ("│", "╮", "╯")  # rich draws its tracebacks as wide as the window
_NARROWEST, _WIDEST, _LONGEST_LINE = 40, 250, 5000


class LogLine(NamedTuple):
    text: str
    stream: tuple[str, ...]  # the same for the lines of one process, where a prefix tells them apart
    rank: int | None
    level: str | None  # I, W, E or F, if torch logged it
    rank_from: str | None  # the name of that prefix

    @property
    def from_torch(self) -> bool:
        """torch gave it its rank, as it does to an uncaught exception."""
        return self.rank_from == "rank"


def lines_of(log: str) -> Iterator[LogLine]:
    plain = _COLOUR.sub("", log).splitlines()
    prefixes = Prefixes(plain)
    for whole in _unwrapped(plain, prefixes):
        for text in _NEW_LINE_WITHIN.split(whole) if whole.find("[rank", 1) > 0 else (whole,):
            yield _line(*prefixes.split(text[:_LONGEST_LINE]))


def _line(fields: Fields, text: str) -> LogLine:
    found = dict(reversed(fields))
    stream = tuple(value for name, value in fields if name != "level")
    source = next((name for name in ("rank", "named_rank", "local_rank", *TASKS) if name in found), None)
    return LogLine(text, stream, int(found[source]) if source else None, found.get("level"), source)


def _unwrapped(lines: list[str], prefixes: Prefixes) -> list[str]:
    """Join wrapped lines. None is longer than its window, so the longest says where they were broken."""
    width = max(map(len, lines), default=0)
    if not _NARROWEST <= width <= _WIDEST:
        return lines
    full = [
        at
        for at, (line, following) in enumerate(zip(lines, lines[1:], strict=False))
        if len(line) + 1 + len(following.lstrip().partition(" ")[0]) > width
        and not (prefixes.begin(following) or ending_in(following) or line.endswith(_BOX_EDGES))
    ]
    cut = {at for at in full if len(lines[at]) == width}
    at_spaces = {
        at for at in full if not (_BEGINS_SOMETHING.match(lines[at + 1]) or lone_error(lines[at + 1]))
    }
    # A terminal cuts at its last column, whatever stands there. An editor or a mail breaks between words.
    is_a_terminal = len(cut & at_spaces) > 1 and 2 * len(cut & at_spaces) > len(at_spaces)
    broken, joint = (cut, "") if is_a_terminal else (at_spaces, SOFT_BREAK)
    return "".join(line + (joint if at in broken else "\n") for at, line in enumerate(lines)).split("\n")
