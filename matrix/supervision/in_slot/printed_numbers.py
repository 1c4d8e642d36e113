"""The values of metrics in what a job prints: plain lines, dicts and progress bars."""

import codecs
import re
import time
from array import array
from collections.abc import Mapping

from matrix.core import limits
from matrix.core.errors import InfraError
from matrix.core.observation import NO_STEP

_NUMBER = (
    r"[-+]?(?:(?:\d{1,3}(?:,\d{3})+(?![\d,])|\d+)(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|[-+]?(?:nan|inf(?:inity)?)\b"
)
_AFTER_A_NAME = r"""['"]?(?:\s*[:=]\s*|\s+)['"]?(?:[\w.]+\(\[?)?"""  # up to the 3 of `': tensor([3`
STEP = re.compile(r"""(?<![a-z/])(?:step|iter(?:ation)?)['"]?[\s:=#\['"]*(?P<value>\d{1,15})""", re.I)
_BAR = re.compile(r"(?<![\d.])(\d{1,15})(?:/\d+|/\?|[a-z]+) \[\d+:\d\d[^\]]*\]")
_COLOUR = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
# A warning or a traceback quotes the script, and `loss = 0.5 * x` is no value.
_QUOTED_SOURCE = re.compile(r'(?:File "[^"\n]*", line \d+|:\d+: \w*Warning: ).*\n(?:\[rank\d+\]:)?[ \t]+.*')
_LONGEST_LINE = 1 << 20


def pattern_for(name: str, given: str | None) -> re.Pattern[str]:
    if given:
        return re.compile(given)
    return re.compile(rf"(?<![\w/])(?<!\w[.-]){re.escape(name)}{_AFTER_A_NAME}(?P<value>{_NUMBER})", re.I)


class Values:
    """Those of one metric from one source."""

    def __init__(self) -> None:
        self.steps, self.values = array("q"), array("d")
        self.first_at = self.last_at = 0.0

    def __len__(self) -> int:
        return len(self.values)

    def add(self, step: int, value: float, at: float) -> None:
        if len(self.values) == limits.SERIES_POINTS:
            raise InfraError(f"a metric has more than the limit of {limits.SERIES_POINTS:,} values")
        self.steps.append(step)
        self.values.append(value)
        self.first_at, self.last_at = self.first_at or at, at

    def extend(self, later: "Values") -> None:
        self.steps += later.steps
        self.values += later.values
        self.first_at, self.last_at = self.first_at or later.first_at, later.last_at


class PrintedNumbers:
    """Reads one stream of output."""

    def __init__(self, patterns: Mapping[str, re.Pattern[str]]) -> None:
        self.in_lines = {name: Values() for name in patterns}
        self.in_bars = {name: Values() for name in patterns}
        self._wanted = [
            (name, pattern, _group_of_the_value(pattern), "step" in pattern.groupindex)
            for name, pattern in patterns.items()
        ]
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._unfinished = ""

    def add(self, chunk: bytes) -> bool:
        """Whether it had a value."""
        text = self._unfinished + self._decoder.decode(chunk).replace("\r", "\n")
        end = text.rfind("\n") + 1 or (text.rfind(" ") + 1 or len(text) if len(text) > _LONGEST_LINE else 0)
        self._unfinished = text[end:]
        return self._read(text[:end])

    def finish(self) -> None:
        self.add(b"\n")

    def _read(self, text: str) -> bool:
        text, now, found = _COLOUR.sub("", text), time.time(), False
        if 'File "' in text or "Warning: " in text:
            text = _QUOTED_SOURCE.sub("", text)
        for line in text.split("\n"):
            if bar := "[" in line and _BAR.search(line):  # what is printed next begins on the bar's line
                found |= self._read_line(line[: bar.end()], self.in_bars, int(bar[1]), now)
                line = line[bar.end() :]
            found |= self._read_line(line, self.in_lines, None, now)
        return found

    def _read_line(self, line: str, into: dict[str, Values], step: int | None, now: float) -> bool:
        found = False
        for name, pattern, group, has_a_step in self._wanted:
            for match in pattern.finditer(line):
                try:
                    value = float(match[group].rstrip(",;").replace(",", ""))
                    own_step = int(match["step"][:15]) if has_a_step else None
                except (ValueError, TypeError, AttributeError):  # the user's pattern matched something else
                    continue
                if step is None:
                    step = int(label[1]) if (label := STEP.search(line)) else NO_STEP
                into[name].add(step if own_step is None else own_step, value, now)
                found = True
        return found


def _group_of_the_value(pattern: re.Pattern[str]) -> int:
    return pattern.groupindex.get("value") or (2 if pattern.groupindex.get("step") == 1 else 1)
