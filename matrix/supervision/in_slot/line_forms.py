"""What a printed number is, going by the words around it: a training loss, a validation loss or a time."""

import functools
import re

TIME_UNIT = r"(?:[mµun]?s|m?secs?|(?:milli)?seconds?)\b"
_TIME = rf"(?:\b(?:tim(?:e|er|ing)s?|profil\w+|elapsed|latency|durations?)\b|(?<!\d )[(\[]{TIME_UNIT})"
# In `time: 3 loss: 4` the word has a number of its own. In `times: data 3 loss 4` it heads the line.
_HEADING_OF_TIMES = re.compile(rf"{_TIME}[^\d:=|\]]*(?:$|[:=|\]][\s:|{{'\"]*(?:[a-z]|$))", re.I)
# In `loss 0.3 ms/batch 20` the unit names the next number.
_UNIT_OF_A_TIME = re.compile(rf"{TIME_UNIT}| {TIME_UNIT}(?![/\w]*\s*[:=]?\s*\d)")
_BETWEEN_WORDS = re.compile(r"""[\s,;:=|()\[\]{}'"]+""")
_WORD = re.compile(r"(?!(?:nan|inf)$)[^\W\d]\D*", re.I)
_DIGITS_TO_ZERO = str.maketrans("123456789", "0" * 9)
_WORDS_BEFORE, _WORDS_AFTER, _REACH = 6, 3, 300


def form_of(line: str, start: int, end: int) -> str:
    """The words around the value at that place, as in `step train loss # val loss`."""
    return _form(*_around(line, start, end))


def is_a_time(line: str, start: int, end: int) -> bool:
    """Whether the name and value at that place have a unit of time, or stand under a heading of times."""
    return _is_a_time(*_around(line, start, end))


def _around(line: str, start: int, end: int) -> tuple[str, str]:
    """Without their digits, a job has few lines, so each is studied once."""
    before, after = line[max(0, start - _REACH) : start], line[end : end + _REACH]
    return before.translate(_DIGITS_TO_ZERO), after.translate(_DIGITS_TO_ZERO)


@functools.lru_cache(4096)
def _form(before: str, after: str) -> str:
    return " ".join([*_words(before)[-_WORDS_BEFORE:], "#", *_words(after)[:_WORDS_AFTER]])


@functools.lru_cache(4096)
def _is_a_time(before: str, after: str) -> bool:
    return bool(_UNIT_OF_A_TIME.match(after) or _HEADING_OF_TIMES.search(before))


def _words(text: str) -> list[str]:
    return [word for word in _BETWEEN_WORDS.split(text) if _WORD.fullmatch(word)]
