"""The file in which the processes of a node note their warnings, a line for each.

It is not JSON, which the masking of secrets could break.
"""

from __future__ import annotations

from typing import NamedTuple

SUFFIX = ".tsv"
MORE = "(further texts)"  # in place of a message: that line gave more than were noted


class Warned(NamedTuple):
    category: str
    at: str
    package: str  # that holds that line. Empty: the user's own code
    own_line: str  # the user's line that led there, or empty
    message: str

    def as_line(self) -> bytes:
        fields = [*(each.replace("\t", " ") for each in self[:-1]), self.message]
        line = " ".join("\t".join(fields).replace("\0", " ").splitlines())
        return f"{line}\n".encode(errors="replace")


FULL = Warned("", "", "", "", MORE)  # the file has no room for the later ones


def parse(content: bytes) -> list[Warned]:
    """A last line with no end was cut off by a crash."""
    count = len(Warned._fields)
    rows = (line.split("\t", count - 1) for line in content.decode(errors="replace").split("\n")[:-1])
    return [Warned(*row) for row in rows if len(row) == count]
