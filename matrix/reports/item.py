"""One entry of an answer, and its shorter forms."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from matrix.core.verdicts import Decision
from matrix.reports.excerpts import first_sentences

_BRIEF = 180


class Pointer(NamedTuple):
    """A line that leads elsewhere."""

    text: str
    source: str | None = None
    cell: str | None = None


@dataclass(frozen=True)
class Item:
    scenario: str
    where: str
    details: list[str]
    source: str | None
    cell: str | None = None  # the id of one that shows it
    reached: str | None = None  # by which calls of a job, and from which line
    tests: str | None = None  # of a suite, whose own name says little
    effect: Decision = "go"
    cause: str | None = None  # its summary
    label: str | None = None  # by which the top of the answer names that cause
    lead: int | None = None  # the paragraph at the top of the answer that has that summary
    pointers: list[Pointer] = field(default_factory=list)
    next_step: str | None = None

    @property
    def is_led(self) -> bool:
        return self.lead is not None

    @property
    def lines(self) -> list[str]:
        """What to say under its name, where the top of the answer is in sight."""
        return [self.cause, *self.details] if self.cause and not self.is_led else self.details


def in_a_line(item: Item) -> str:
    return ": ".join([name_of(item), *item.lines[:1]])


def in_brief(item: Item) -> str:
    """Name an entry and its cause, in whole sentences."""
    texts = [
        None if item.is_led else item.cause,
        *(first_sentences(text, _BRIEF) for text in item.details[:1]),
    ]
    name = name_of(item) + (f" ({item.label})" if item.label else "")
    return ": ".join(filter(None, [name, " ".join(filter(None, texts))]))


def by_next_step(items: list[Item]) -> Iterator[tuple[list[Item], str | None]]:
    """Where room is short, neighbours that have the same next step share one line for it."""
    for step, neighbours in groupby(items, lambda item: item.next_step):
        members = list(neighbours)
        yield (
            members,
            step and f"Next{f', for each of these {len(members):,}' if members[1:] else ''}: {step}",
        )


def place_of(item: Item) -> str:
    return ", ".join(filter(None, [item.label, item.where]))


def name_of(item: Item) -> str:
    return (item.tests or item.scenario) + (f" (by {item.reached})" if item.reached else "")
