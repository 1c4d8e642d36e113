"""What a search for causes is given, and what it answers."""

from typing import NamedTuple

from matrix.store.decisions import Change, RootCause
from matrix.upgrade.question import Finding


class Found(NamedTuple):
    finding: Finding
    change: Change  # made of it, with waivers applied


class Explanation(NamedTuple):
    cause: RootCause
    explains: list[Change]  # none for a harmless difference
