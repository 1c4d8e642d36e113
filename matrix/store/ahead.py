"""What a scan finds."""

from typing import Literal

from matrix.store.results import Record

BreakKind = Literal["removed", "signature", "default", "deprecated"]


class Break(Record):
    at: str
    name: str
    kind: BreakKind
    package: str | None
    advice: str
