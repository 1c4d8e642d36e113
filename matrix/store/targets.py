"""What qualification.json says of several targets."""

from collections.abc import Mapping

from pydantic import Field

from matrix.core.verdicts import Decision
from matrix.store.results import Record


class Target(Record):
    to: str
    decision: Decision
    why: str = Field(description="In a few words: what keeps it from go, or what to know of a go")
    file: str = Field(description="That holds its whole answer, relative to the run folder")


def chosen_among(decisions: Mapping[str, Decision]) -> str:
    """The newest go, or else the newest. They come oldest first."""
    return next((each for each in reversed([*decisions]) if decisions[each] == "go"), [*decisions][-1])
