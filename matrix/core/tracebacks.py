"""Read a traceback, and find in it the error that began the trouble."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

CAUSE, CONTEXT = "The above exception was the direct cause", "During handling of the above exception"
_HEADER = "Traceback (most recent call last)"
_START = re.compile(rf"^(?:({CAUSE}|{CONTEXT}).*\n\s*)?.*{re.escape(_HEADER)}.*\n", re.M)
_FRAME = re.compile(r'^( *)File "([^"\n]*)", line (\d+)(?:, in (\S+))?.*(?:\n\1 +(?!File ")(\S.*))?', re.M)
_ERROR = re.compile(r"^(?:[\w<>]+\.)*(\w+)(?:: ?|$)", re.M)
_GROUP_MARGIN = re.compile(r"^ *(?:\| ?|\+[-+ \d]*$)", re.M)
_PYTEST_PLACE = re.compile(r"(\S+\.py):(\d+):(?: in (\S+)| \w*)?")


class Frame(NamedTuple):
    file: str
    function: str
    line: str
    source: str = ""

    @property
    def place(self) -> str:
        """As `train.py:7`. A path within the project is kept whole."""
        is_outside = self.file.startswith(("/", ".."))
        return f"{self.file.rpartition('/')[2] if is_outside else self.file.removeprefix('./')}:{self.line}"


class Error(NamedTuple):
    name: str
    message: str
    frames: Sequence[Frame] = ()  # outermost first
    link: str | None = None  # CAUSE or CONTEXT, if it was raised over the error before it

    @property
    def holds_others(self) -> bool:
        """Whether it only carries errors from elsewhere: a worker's, other ranks', or a group's."""
        return _HEADER in self.message or self.name.endswith("ExceptionGroup")

    def quotes(self, other: "Error") -> bool:
        return bool(first_line := _first_line(other.message)) and first_line in self.message


def unwrapped(name: str, message: str, traceback: str | None) -> list[Error]:
    """Return that error, and then each that it passes on, down to the one that began it."""
    errors = list(_errors_in(traceback or ""))
    alike = (
        at
        for at, each in enumerate(errors)
        if each.name == name and _first_line(each.message).startswith(_first_line(message))
    )
    at = max(alike, default=len(errors) - 1)
    outer = (errors[at] if errors else Error("", "", frames_in(traceback or "")))._replace(
        name=name, message=message
    )
    if outer.holds_others and (held := errors[at + 1 :] or list(_errors_in(message))):
        return [outer, *passed_on(held)]
    return passed_on([*errors[:at], outer])


def passed_on(printed: Sequence[Error]) -> list[Error]:
    """Go back from the last of a chain. What was merely being handled counts only where it is quoted."""
    path = [printed[-1]]
    for earlier in reversed(printed[:-1]):
        if not (path[-1].link == CAUSE or (path[-1].link and path[-1].quotes(earlier))):
            break
        path.append(earlier)
    return path


def stack_of(errors: Sequence[Error]) -> list[Frame]:
    """Join the frames of unwrapped errors, so that the last is where the first error arose."""
    return [frame for error in errors for frame in error.frames]


def frames_in(text: str) -> list[Frame]:
    return [Frame(file, function, line, source) for _, file, line, function, source in _FRAME.findall(text)]


def _first_line(message: str) -> str:
    return message.strip().partition("\n")[0].strip()


def _errors_in(text: str) -> Iterator[Error]:
    if re.search(r"^E  ", text, re.M):
        text = "\n".join(_from_pytest(text))
    if f"Exception Group {_HEADER}" in text:
        text = _GROUP_MARGIN.sub("", text)
    parts = _START.split(text)[1:]
    for link, body in zip(parts[::2], parts[1::2], strict=True):
        if raised := _ERROR.search(body):
            yield Error(raised[1], body[raised.end() :].strip(), frames_in(body), link)


def _from_pytest(text: str) -> Iterator[str]:
    """Rewrite pytest's report as Python would have printed it."""
    for number, part in enumerate(re.split(rf"^((?:{CAUSE}|{CONTEXT}).*)", text, flags=re.M)):
        if number % 2:
            yield part
            continue
        yield _HEADER
        lines, marked = part.splitlines(), ""
        for line, following in zip(lines, [*lines[1:], ""], strict=False):
            if line.startswith(">"):
                marked = line[1:]
            elif place := _PYTEST_PLACE.fullmatch(line):
                source = following if place[3] else marked  # its short style has the source after the place
                yield f'  File "{place[1]}", line {place[2]}, in {place[3] or "?"}\n    {source.strip()}'
        said = [line[1:] for line in lines if line.startswith("E  ")]
        margin = len(said[0]) - len(said[0].lstrip()) if said else 0
        if said and said[0][margin:].startswith("assert "):
            said[0] = f"{' ' * margin}AssertionError: {said[0][margin:]}"
        yield from (line[margin:] for line in said)
