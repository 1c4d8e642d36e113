"""A rank's output: kept within a cap, searched in full, and watched for anything new."""

import re
from collections.abc import Iterable

KEPT_BYTES = 256 * 1024  # at each end
_CONTEXT_BYTES = 4096
_LINE_BYTES = 1000
_MAX_SEEN_LINES = 50_000
_TIMESTAMP = re.compile(rb"\d\d:\d\d:\d\d([.,]\d+)?|\b1\d{9}(\.\d+)?\b")
_SOURCE_HEADER = re.compile(rb'File ".*", line \d+|:\d+: \w*Warning: ')


class Output:
    def __init__(self, wanted: Iterable[str]) -> None:
        self.printed: set[str] = set()
        self._wanted = {text: text.encode() for text in wanted}
        self._head, self._tail = bytearray(), bytearray()
        self._size = 0
        self._recent = b""
        self._seen_lines: set[int] = set()
        self._unfinished_line = b""
        self._news = False

    def add(self, chunk: bytes) -> None:
        self._size += len(chunk)
        room = KEPT_BYTES - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[room:]
        del self._tail[:-KEPT_BYTES]
        self._search(chunk)
        self._look_for_news(chunk)

    def take_news(self) -> bool:
        """Whether a line that was never printed before has come since the last call."""
        news, self._news = self._news, False
        return news

    def last_line(self) -> str:
        """Return the last line, unless it is too long: a secret that was cut could not be hidden."""
        line = re.split(
            rb"[\r\n]", (self._head[-_LINE_BYTES:] + self._tail[-_LINE_BYTES:])[-_LINE_BYTES:].rstrip()
        )
        return line[-1].decode(errors="replace").strip() if len(line) > 1 or self._size < _LINE_BYTES else ""

    def text(self) -> str:
        dropped = self._size - len(self._head) - len(self._tail)
        gap = f"\n[... {dropped:,} bytes left out ...]\n".encode() if dropped else b""
        return (self._head + gap + self._tail).decode(errors="replace")

    def _search(self, chunk: bytes) -> None:
        if len(self.printed) == len(self._wanted):
            return
        window = self._recent + chunk
        for text, needle in self._wanted.items():
            start = window.find(needle, max(0, len(self._recent) - len(needle) + 1))
            while start >= 0 and _is_quoted_source(window, start):
                start = window.find(needle, start + 1)
            if start >= 0:
                self.printed.add(text)
        self._recent = window[-(_CONTEXT_BYTES + max(map(len, self._wanted.values()))) :]

    def _look_for_news(self, chunk: bytes) -> None:
        # A flood is sampled by its end, so that it costs next to nothing.
        *lines, self._unfinished_line = re.split(rb"[\r\n]", (self._unfinished_line + chunk)[-16384:])
        if len(self._seen_lines) > _MAX_SEEN_LINES:
            self._seen_lines.clear()
        before = len(self._seen_lines)
        self._seen_lines.update(hash(_TIMESTAMP.sub(b"", line)) for line in lines[-200:])
        self._news = self._news or len(self._seen_lines) > before


def _is_quoted_source(window: bytes, position: int) -> bool:
    """Whether a traceback or a warning only quotes the script, which may hold the text that it prints."""
    lines = window[max(0, position - _CONTEXT_BYTES) : position].split(b"\n")
    indent = _indent(lines[-1])
    if not indent:
        return False
    above = next((line for line in reversed(lines[:-1]) if _indent(line) < min(indent, 4)), b"")
    return bool(_SOURCE_HEADER.search(above))


def _indent(line: bytes) -> int:
    line = re.sub(rb"^\[rank\d+\]: ", b"", line)
    return len(line) - len(line.lstrip(b" "))
