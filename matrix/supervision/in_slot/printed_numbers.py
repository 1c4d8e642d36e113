"""The values of metrics in what a job prints: plain lines, dicts and progress bars."""

import codecs
import io
import re
import time
from array import array
from collections.abc import Mapping

from matrix.core import limits
from matrix.core.errors import InfraError
from matrix.core.observation import NO_STEP
from matrix.spec.numbers import TRAINING_LOSS
from matrix.supervision.in_slot.line_forms import TIME_UNIT, form_of, is_a_time

_NUMBER = (
    r"[-+]?(?:(?:\d{1,3}(?:,\d{3})+(?![\d,])|\d+)(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|[-+]?(?:nan|inf(?:inity)?)\b"
)
_AFTER_A_NAME = r"""['"]?(?:\s*[:=]\s*|\s+)['"]?(?:[\w.]+\(\[?)?"""  # up to the 3 of `': tensor([3`
_VALUE = rf"{_AFTER_A_NAME}(?P<value>{_NUMBER})"
# Neither `time per step: 80` nor `step 0.5 s` gives a step's number.
STEP = re.compile(
    r"""(?<![a-z/])(?<!per[ _-])(?:step|iter(?:ation)?)['"]?[\s:=#\['"]*(?P<value>\d{1,15})"""
    rf"(?!\d|\.\d| ?{TIME_UNIT}(?![/:=]))",
    re.I,
)
_TQDM = re.compile(r"(?<![\d.])(\d{1,15})(?:/\d+|/\?|[a-z]+) \[\d+:\d\d[^\]]*\]")
_KERAS = re.compile(r"(?<![\d.])(\d{1,15})/(?:\d+ +(?:\[[=>.]+\]|━+)|Unknown)(?: - ETA:)?")
_COLOUR = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
# A warning or a traceback quotes the script, and `loss = 0.5 * x` is no value.
_QUOTED_SOURCE = re.compile(r'(?:File "[^"\n]*", line \d+|:\d+: \w*Warning: ).*\n(?:\[rank\d+\]:)?[ \t]+.*')
_LONGEST_LINE = 1 << 20
_MOST_FORMS = 32


def pattern_for(name: str, given: str | None) -> re.Pattern[str]:
    if given:
        return re.compile(given)
    return re.compile(rf"(?<![\w/])(?<!\w[.-]){re.escape(_word_for(name))}{_VALUE}", re.I)


def _word_for(name: str) -> str:
    return "loss" if name == TRAINING_LOSS else name.lower()


class Values:
    """Those of one metric from one source."""

    def __init__(self, is_asked_for: bool = True) -> None:
        self.steps, self.values = array("q"), array("d")
        self.first_at = self.last_at = 0.0
        self._is_asked_for = is_asked_for
        self._forms: dict[str, int] = {}
        self._form_numbers = bytearray()

    def __len__(self) -> int:
        return len(self.values)

    def add(self, step: int, value: float, at: float, form: str | None = None) -> None:
        if len(self.values) == limits.SERIES_POINTS:
            if not self._is_asked_for:
                return
            raise InfraError(f"a metric has more than the limit of {limits.SERIES_POINTS:,} values")
        self.steps.append(step)
        self.values.append(value)
        if form is not None:
            self._form_numbers.append(self._number_of(form))
        self.first_at, self.last_at = self.first_at or at, at

    def extend(self, later: "Values") -> None:
        self.steps += later.steps
        self.values += later.values
        renumbered = bytes(map(self._number_of, later._forms)).ljust(256, bytes([_MOST_FORMS]))
        self._form_numbers += later._form_numbers.translate(renumbered)
        self.first_at, self.last_at = self.first_at or later.first_at, later.last_at

    def forms(self) -> tuple[tuple[str, ...], bytes]:
        """The forms of the lines, and each value's. Words that keep changing tell nothing apart."""
        if _MOST_FORMS in self._form_numbers:
            return ("#",), bytes(len(self))
        return tuple(self._forms), bytes(self._form_numbers)

    def _number_of(self, form: str) -> int:
        if len(self._forms) < _MOST_FORMS:
            return self._forms.setdefault(form, len(self._forms))
        return self._forms.get(form, _MOST_FORMS)


class PrintedNumbers:
    """Reads one stream of output."""

    def __init__(self, patterns: Mapping[str, re.Pattern[str]]) -> None:
        self.in_lines, self.in_bars, self.as_times = (
            {name: Values(is_asked_for=name != TRAINING_LOSS) for name in patterns} for _ in range(3)
        )
        self._by_a_word = {name for name, pattern in patterns.items() if pattern.pattern.endswith(_VALUE)}
        self._wanted = [
            (name, pattern, _group_of_the_value(pattern), "step" in pattern.groupindex)
            for name, pattern in patterns.items()
        ]
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._unfinished = io.StringIO()

    def add(self, chunk: bytes) -> bool:
        """Whether it had a value."""
        piece = self._decoder.decode(chunk).replace("\r", "\n").replace("\b", "\n")
        self._unfinished.write(piece)
        if "\n" not in piece and self._unfinished.tell() <= _LONGEST_LINE:
            return False
        text, self._unfinished = self._unfinished.getvalue(), io.StringIO()
        end = text.rfind("\n") + 1 or text.rfind(" ") + 1 or len(text)
        self._unfinished.write(text[end:])
        return self._read(text[:end])

    def finish(self) -> None:
        self.add(b"\n")

    def _read(self, text: str) -> bool:
        text, now, found = _COLOUR.sub("", text), time.time(), False
        lower = text.lower()  # every job's output comes by here, and a pattern is far slower to search with
        if not any(name not in self._by_a_word or _word_for(name) in lower for name, *_ in self._wanted):
            return False
        if 'File "' in text or "Warning: " in text:
            text = _QUOTED_SOURCE.sub("", text)
        for line in filter(None, text.split("\n")):
            if bar := "[" in line and _TQDM.search(line):  # what is printed next begins on the bar's line
                found |= self._read_line(line[: bar.end()], int(bar[1]), now)
                found |= self._read_line(line[bar.end() :], None, now)
            elif bar := "/" in line and _KERAS.search(line):
                found |= self._read_line(line[: bar.start()] + line[bar.end() :], int(bar[1]), now)
            else:
                found |= self._read_line(line, None, now)
        return found

    def _read_line(self, line: str, count_of_a_bar: int | None, now: float) -> bool:
        found, step = False, count_of_a_bar
        for name, pattern, group, has_a_step in self._wanted:
            for match in pattern.finditer(line):
                try:
                    value = float(match[group].rstrip(",;").replace(",", ""))
                    own_step = int(match["step"][:15]) if has_a_step else None
                except (ValueError, TypeError, AttributeError):  # the user's pattern matched something else
                    continue
                if step is None:
                    step = int(label[1]) if (label := STEP.search(line)) else NO_STEP
                start, end = match.span(group)
                if count_of_a_bar is not None:  # its last drawing may say more
                    into, form = self.in_bars, form_of(line[:end], start, end)
                else:
                    is_time = name in self._by_a_word and is_a_time(line, match.start(), end)
                    into, form = self.as_times if is_time else self.in_lines, form_of(line, start, end)
                into[name].add(step if own_step is None else own_step, value, now, form)
                found = True
        return found


def _group_of_the_value(pattern: re.Pattern[str]) -> int:
    return pattern.groupindex.get("value") or (2 if pattern.groupindex.get("step") == 1 else 1)
