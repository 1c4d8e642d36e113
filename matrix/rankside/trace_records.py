"""What a traced rank records. A file has one event on each line, as a JSON list of these fields.

Run folders keep these files, so the fields stay as they are. Other fields need another suffix.
"""

from __future__ import annotations

from typing import NamedTuple

EVENTS, NAMES = ".events", ".names"  # the second maps the ids of modules and parameters to their names
UNREADABLE = -1  # as a value's size
NUMBER, CHOICE = "number", "choice"  # the forms of what is no tensor. Of a choice, there is only a checksum

# The kinds of event.
CALL = "call"  # of one tensor function
SPAN = "span"  # of any other function of torch's. Further events may happen inside it
COMPILED = "compiled"  # a span into which we cannot see
BACKWARD = "backward"  # the part of a backward pass that belongs to one call
STEP = "step"  # of an optimizer
ARRIVAL = "arrival"  # values are seen that no traced call made
EXIT = "exit"  # a tensor becomes Python's or NumPy's numbers

# Values whose labels begin with one word belong together.
GENERATOR, GRADIENT, WEIGHT, UPDATE, RESULT = "generator", "gradient", "weight", "update", "result"


class Value(NamedTuple):
    """The fingerprint of a tensor or a number."""

    label: str
    form: str  # its type and shape
    placements: str  # of a DTensor
    rounding: float  # of its type
    size: int
    checksum: int
    sketch: list[float]  # sums with fixed random signs. Two sketches are about as far apart as their tensors
    moments: list[float]  # the sums of its elements, of their magnitudes and of their squares
    not_finite: int
    source: int | None = None  # the number of the event that wrote it last
    owner: int = 0  # the id of the parameter that it is, or belongs to
    is_default: bool = False  # the caller left it to the release


class Replay(NamedTuple):
    """A call made once more, on the old side's inputs."""

    inputs: list[Value]
    outputs: list[Value]
    exact: list[Value]  # the outputs in float64, if there was room for that
    error: float | None  # of the outputs, as a share of those


class Event(NamedTuple):
    number: int  # in the order in which they began. An arrival's is negative, as its values are older
    kind: str
    name: str
    key: str  # the same on both sides, for calls of one function from one line
    occurrence: int  # among those of its key and step
    step: int
    phase: str
    at: str | None  # the user's file and line
    library: str | None  # the file and line, where a library made the call
    is_the_jobs: bool  # or a library's. False: a layer of torch's made it
    module: int  # its id
    parent: int | None  # the span that it is in
    began: float
    ended: float
    inputs: list[Value]
    outputs: list[Value]
    reads: list[int]  # the earlier events whose outputs it used, beside its inputs
    drew: bool  # random numbers
    communicates: bool
    can_be_replayed: bool
    replays: list[Replay]  # of the call, and then of its backward pass


def identity(rank: int, step: int, key: str, occurrence: int) -> str:
    return f"{rank}-{step}-{key}-{occurrence}"
