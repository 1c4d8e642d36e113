"""Bounded pieces of logs and tracebacks, fit to leave the machine that made them."""

import re
from pathlib import Path

from matrix.core.text import printable

_ENVIRONMENT = re.compile(
    r"""(?<![^\s"'(])/[^\s"']{0,300}?/(?:(?:site|dist)-packages/|lib/(?=python3\.\d+/(?!site-|dist-)))"""
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[A-Z`])")
_HEAD_SHARE = 4  # a quarter from the start: a failure is usually at the end


def excerpt(text: str, limit: int) -> str:
    """Printable, without the path of the environment, and without its middle if it is too long."""
    text = _ENVIRONMENT.sub(".../", text.replace("\r\n", "\n"))
    if len(text) > limit:
        head = limit // _HEAD_SHARE
        text = _joined(text[:head], f"{len(text) - limit:,} characters", text[head - limit :])
    return printable(text).rstrip()


def first_sentences(text: str, limit: int) -> str:
    """As many whole sentences as fit. Only a first one that is far too long loses its middle."""
    if len(text) <= limit:
        return excerpt(text, limit)
    ends = [found.start() for found in _SENTENCE_END.finditer(text)]
    end = max((at for at in ends if at <= limit), default=min(ends, default=len(text)))
    return excerpt(text[:end], 2 * limit) + (" [...]" if end < len(text) else "")


def read_log(folder: Path, name: str, limit: int) -> str | None:
    """None unless it is a plain file inside the folder: results.json may come from anyone."""
    try:
        path = (folder / name).resolve()
        if not path.is_relative_to(folder.resolve()) or not path.is_file():
            return None
        size = path.stat().st_size
        with path.open("rb") as file:
            if size <= limit:
                return excerpt(file.read(limit).decode(errors="replace"), limit)
            head = file.read(limit // _HEAD_SHARE)
            file.seek(size - limit + len(head))
            tail = file.read(limit - len(head))
    except (OSError, ValueError, RuntimeError):  # also a NUL in the name, or a loop of links
        return None
    start, end = (excerpt(part.decode(errors="replace"), limit) for part in (head, tail))
    return _joined(start, f"{size - limit:,} bytes", end)


def _joined(head: str, gap: str, tail: str) -> str:
    return f"{head}\n[... {gap} left out ...]\n{tail}"
