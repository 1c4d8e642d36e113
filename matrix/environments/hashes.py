"""The hashes that requirements files give. uv's resolver drops them, so we put them back to install."""

import re
from collections import defaultdict
from collections.abc import Iterable

from matrix.spec.requirements import Requirements, name_in, requirement_in

_HASH = re.compile(r"\s--hash[ \t=]+(\S+)")
_ARCHIVE = re.compile(r"[^/\s]+\.(whl|tar\.gz|zip)\b")


class Hashes:
    def __init__(self, files: Requirements | None, but_for: Iterable[str]) -> None:
        """`but_for`: the packages whose files are our choice, and not the user's."""
        self._lines: dict[str, list[str]] = defaultdict(list)
        for line in files.lines(with_constraints=True) if files else ():
            if _HASH.search(line) and _subject(line) not in but_for:
                self._lines[_subject(line)].append(line)

    def of(self, pin: str) -> list[str]:
        resolved = requirement_in(pin)
        version = next((each.version for each in resolved.specifier), None) if resolved else None
        found = set()
        for line in self._lines.get(_subject(pin), ()):
            given = requirement_in(line)  # markers may give a package one line for each version
            if not (version and given) or given.specifier.contains(version, prereleases=True):
                found.update(_HASH.findall(line))
        return sorted(found)

    def added_to(self, pin: str) -> str:
        requirement, mark, comment = pin.partition("  #")
        return " ".join([requirement, *(f"--hash={each}" for each in self.of(pin))]) + mark + comment


def _subject(line: str) -> str:
    """Name a line's file, or else its package. A file may be asked for unnamed, and resolved named."""
    if archive := _ARCHIVE.search(line):
        return archive[0]
    return name_in(line) or line
