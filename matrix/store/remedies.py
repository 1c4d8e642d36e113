"""What qualification.json says of the search for a cure."""

from typing import Literal

from pydantic import Field

from matrix.core.verdicts import Decision
from matrix.store.results import Record

REMEDIES = "remedies"  # the folder in the run's that holds the tries
Ending = Literal["time", "stopped", "failed"]
WhyNot = Literal[Ending, "no-gpu", "no-candidate", "unknown-origin", "unlikely", "not-needed"]


class Remedy(Record):
    """A change with which the whole qualification ran and gave go."""

    change: str = Field(description="A pin, a variable, a line or an argument, or several joined by `and`")
    decision: Decision
    how_to_adopt: str = ""
    costs_safety: bool = False
    caution: str | None = Field(default=None, description="What it costs")
    is_nearest: bool | None = Field(
        default=None,
        description="For a package: each version between the target's and this one was tried, and none works",
    )
    finding: str | None = Field(default=None, description="What the search showed of those versions")
    along: list[str] = Field(default=[], description="The pins of other packages that had to move with it")
    sources: list[str] = Field(default=[], description="The links that explain its switches")
    folder: str | None = Field(default=None, description="Of its run, relative to this one's")


class RemedyTry(Record):
    change: str
    decision: Decision
    detail: str | None = Field(default=None, description="Why it is not go")
    folder: str = Field(description="Relative to the run's")


class NotTried(Record):
    what: str
    why: WhyNot
    detail: str


class RemedySearch(Record):
    tries: list[RemedyTry] = Field(default=[], description="All of them, in the order in which they ran")
    closest: RemedyTry | None = Field(
        default=None, description="The smallest that is no cure, and ran without one of the target's failures"
    )
    not_tried: list[NotTried] = []
    cut_short: Ending | None = Field(default=None, description="Null: the search ended")
    seconds: float = 0.0
