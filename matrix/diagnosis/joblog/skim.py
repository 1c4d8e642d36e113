"""The parts of a log that can tell of a failure, in time and memory that a large log does not strain."""

import io
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TextIO

_BLOCK, _LINES_IN_A_BLOCK = 16 << 10, 300  # characters, unless the lines are short
_BLOCKS_OF_START, _BLOCKS_OF_END, _BLOCKS_FOR_EACH_SIGN = 64, 192, 8
# Each has an allowance of its own, so that a flood of one does not crowd out a rare other.
_SIGNS = (
    *("Traceback (", "Error: ", "Exception", "Watchdog", "terminate called", "Fatal Python", "call first"),
    *("exitcode", "signal", "return code", "srun: ", "slurmstepd", "Killed", "core dumped", "out of memory"),
)


@dataclass(frozen=True)
class Skimmed:
    text: str
    is_whole: bool  # it has every part with a sign of failure


def as_text(file: io.BufferedReader) -> TextIO:
    from bs4.dammit import EncodingDetector  # slow to import

    encoding = EncodingDetector.strip_byte_order_mark(file.peek(4)[:4])[1]
    return io.TextIOWrapper(file, encoding or "utf-8", errors="replace")


def skim(log: TextIO) -> Skimmed:
    """Its start and its end, and for each sign the first and the last places that have it."""
    kept: dict[int, str] = {}
    end: deque[tuple[int, str]] = deque(maxlen=_BLOCKS_OF_END)
    latest: dict[str, deque[dict[int, str]]] = defaultdict(lambda: deque(maxlen=_BLOCKS_FOR_EACH_SIGN))
    seen, with_signs, unfinished = Counter[str](), [], list[dict[int, str]]()
    for number, block in enumerate(_blocks(log)):
        for place in unfinished:
            place[number] = block
        place, signs = {**dict([end[-1]] if end else []), number: block}, [s for s in _SIGNS if s in block]
        seen.update(signs)
        for sign in signs:
            latest[sign].append(place)
        is_kept = number < _BLOCKS_OF_START or any(seen[sign] <= _BLOCKS_FOR_EACH_SIGN for sign in signs)
        if is_kept:
            kept |= place
        unfinished = []  # the places that the next block belongs to as well
        if signs:
            unfinished = [place, kept] if is_kept else [place]
            with_signs.append(number)
        end.append((number, block))
    for place in (dict(end), *(each for places in latest.values() for each in places)):
        kept |= place
    text = "".join(kept[number] for number in sorted(kept)).removeprefix("\ufeff")
    return Skimmed(text, all(number in kept for number in with_signs))


def _blocks(log: TextIO) -> Iterator[str]:
    size = _BLOCK
    while block := log.read(size):
        yield block + log.readline(_BLOCK)
        size = min(_BLOCK, _LINES_IN_A_BLOCK * (1 + len(block) // (1 + block.count("\n"))))
