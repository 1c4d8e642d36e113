"""Markdown in which text from scripts stays text."""

import html
import re
from collections.abc import Iterable, Sequence

from matrix.core.text import printable

# An underscore inside a word is inert, and names are full of them.
_ACTIVE = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])")
_BLOCK_START = re.compile(r"^\d*[.)](?= )|^[-+=]")
_WEB_ADDRESS = re.compile(r"https?://[\w\-./?=&#%:~+,;@]+", re.ASCII)


def escape(text: str) -> str:
    """One line of prose or one table cell."""
    line = html.escape(_ACTIVE.sub(r"\\\g<0>", " ".join(printable(text).split())), quote=False)
    line = _BLOCK_START.sub(lambda found: f"{found[0][:-1]}\\{found[0][-1]}", line)
    return re.sub(r"(?<!\w)@(?=\w)", "@&#8203;", line)  # pasting it must not notify a stranger


def is_web_address(text: str) -> bool:
    return bool(_WEB_ADDRESS.fullmatch(text))


def link(source: str) -> str:
    return f"<{source}>" if is_web_address(source) else escape(source)


def fenced(text: str, language: str = "text") -> str:
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall(r"`+", text))])
    body = printable(text.replace("\r\n", "\n")).rstrip()
    return f"{fence}{language}\n{body}\n{fence}"


def folded(summary: str, body: str) -> str:
    title = html.escape(" ".join(printable(summary).split()))
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join([table_head(headers), *map(table_row, rows)])


def table_head(headers: Sequence[str]) -> str:
    return f"{table_row(headers)}\n|{'---|' * len(headers)}"


def table_row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(map(escape, cells))} |"
