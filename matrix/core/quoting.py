"""Quote an error in one line: what really went wrong, and the cure where its message gives one."""

import re
from collections.abc import Sequence
from functools import lru_cache

from matrix.core.text import unstyled
from matrix.core.tracebacks import Error, unwrapped

NCCL_REASON = "Last error:"
_LONGEST, _LINES_SEARCHED, _MOST_CURES = 450, 30, 2
_WORDS_THAT_STAND_ALONE = 3  # fewer, such as a KeyError's key, need the words around them
_ENVIRONMENT = re.compile(r"(?<![^\s\"'(])/[^\s\"']{0,300}?-packages/")
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)\s+(?=[A-Z])")
_ADVISES = re.compile(
    r"\b(use|using|set|setting|pass|passing|try|call|install|upgrade|replace|consider|instead)[\s.,]", re.I
)
_NAMES_CODE = re.compile(r"`.+`|(?<![^\s(])[-\w.]+(=\S|\(\))")
_ONLY_ASKS_FOR_LOGS = re.compile(
    r"debug|verbose=1|_LOGS|_BLOCKING|_DSA|stack ?trace|\breport|\bto see\b", re.I
)


@lru_cache(maxsize=1024)
def quote(name: str | None, message: str, traceback: str | None = None, with_cure: bool = True) -> str:
    return quote_unwrapped(unwrapped(name or "", message, traceback), with_cure)


def quote_unwrapped(errors: Sequence[Error], with_cure: bool = True) -> str:
    """Quote the outermost error that has something of its own to say, and the first if that is another."""
    told, first = telling(errors), errors[-1]
    text = _named(told, with_cure)
    if told is not first and not told.quotes(first):
        return f"{text} (caused by {_named(first, with_cure)})"
    return text if told.name == errors[0].name else f"{text} (raised again as {errors[0].name})"


def telling(errors: Sequence[Error]) -> Error:
    pairs = zip(errors, errors[1:], strict=False)
    return next((outer for outer, inner in pairs if not _only_wraps(outer, inner)), errors[-1])


def gist(message: str, with_cure: bool = True) -> str:
    """Return its opening and its cures. Only whole sentences go, since half a secret could not be hidden."""
    lines = _lines(message)
    opening = _opening(lines)
    if not (cures := cures_in(message)):
        return opening
    whole = " ".join([opening, *(each for each in cures if each not in opening)])
    if len(whole) <= _LONGEST:
        return whole if with_cure else opening
    first = _SENTENCE_END.split(opening)[0]
    rest = " ".join(each for each in cures if each not in first)
    return f"{first} [...] {rest}" if with_cure and rest else first


def cures_in(message: str) -> list[str]:
    """Return the first sentences that advise something and name the code for it."""
    sentences = (each for line in _lines(message) for each in _SENTENCE_END.split(line))
    return [
        each
        for each in sentences
        if len(each) <= _LONGEST
        and _ADVISES.search(each)
        and _NAMES_CODE.search(each)
        and not _ONLY_ASKS_FOR_LOGS.search(each)
    ][:_MOST_CURES]


def _only_wraps(outer: Error, inner: Error) -> bool:
    said = inner.message.strip()
    repeats_it = len(said.split()) >= _WORDS_THAT_STAND_ALONE and outer.message.rstrip().endswith(said)
    return outer.holds_others or repeats_it


def _named(error: Error, with_cure: bool) -> str:
    return ": ".join(filter(None, [error.name, gist(error.message, with_cure)]))


def _lines(message: str) -> list[str]:
    """Return the lines before any stack, whose source code could pass for advice."""
    prose = re.split(r'\n *File "', _ENVIRONMENT.sub("", unstyled(message)), maxsplit=1)[0]
    return [line.strip() for line in prose.splitlines() if line.strip()][:_LINES_SEARCHED]


def _opening(lines: list[str]) -> str:
    # A first line such as "backend='inductor' raised:" only introduces the next.
    opening = " ".join(lines[: 2 if lines and lines[0].endswith(":") else 1])
    if NCCL_REASON in lines[1:-1]:  # NCCL's first line only names the kind of error
        opening += f". {NCCL_REASON} {lines[lines.index(NCCL_REASON) + 1]}"
    return opening
