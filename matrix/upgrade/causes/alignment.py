"""Set each traced call of the old side against the same call on the target."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from matrix.core.grouping import grouped
from matrix.rankside.trace_records import BACKWARD, Event, Replay, identity
from matrix.store.traces import RankTrace
from matrix.upgrade.causes.differences import Difference, paired


@dataclass(eq=False)
class Call:
    """One event, as both sides had it."""

    rank: "AlignedRank"
    old: Event
    new: Event
    differing_inside: list["Call"] = field(default_factory=list)
    has_unmatched_inside: bool = False

    @cached_property
    def inputs(self) -> Difference:
        return Difference(paired(self.old.inputs, self.new.inputs))

    @cached_property
    def outputs(self) -> Difference:
        return Difference(paired(self.old.outputs, self.new.outputs))

    @property
    def forward(self) -> "Call":
        """The call itself, unless this is its backward pass."""
        return (self.rank.calls.get(self.new.reads[0]) if self.new.kind == BACKWARD else None) or self

    @property
    def identity(self) -> str:
        return identity(self.rank.number, self.old.step, self.old.key, self.old.occurrence)

    @property
    def replays(self) -> tuple[Replay, Replay] | None:
        """Each side's, if they had the same inputs."""
        at, forward = int(self.new.kind == BACKWARD), self.forward
        if min(len(forward.old.replays), len(forward.new.replays)) <= at:
            return None
        old, new = forward.old.replays[at], forward.new.replays[at]
        return None if Difference(paired(old.inputs, new.inputs)) else (old, new)

    @property
    def module(self) -> str | None:
        """The name of the module that made the call, or else of the one parameter that it changed."""
        owners = {new.owner for _, new in self.outputs.unequal if new.owner in self.rank.names}
        return self.rank.names.get(self.new.module) or (
            self.rank.names[owners.pop()] if len(owners) == 1 else None
        )


class AlignedRank:
    def __init__(self, number: int, count: int, old: RankTrace, new: RankTrace) -> None:
        """`count`: of all the ranks."""
        self.number, self.count, self.names = number, count, new.names
        self._parents = {event.number: event.parent for event in new.events}
        self.calls: dict[int, Call] = {}  # by the target's numbers
        was, unmatched = grouped(((event.step, event.key), event) for event in old.events), []
        for key, events in grouped(((event.step, event.key), event) for event in new.events).items():
            matched = {pair[1].number: Call(self, *pair) for pair in _matched(was.get(key, []), events)}
            self.calls |= matched
            if len(matched) < len(was.get(key, [])):  # a call that only one release makes is torch's own
                unmatched += [event for event in events if event.number not in matched]
        for call in self.calls.values():
            for span in self._around(call.new.number) if call.outputs else ():
                span.differing_inside.append(call)
        for span in (span for event in unmatched for span in self._around(event.number)):
            span.has_unmatched_inside = True
        self._read_inside: dict[Call, list[int]] = grouped(
            (span, source)
            for event in new.events
            if event.number not in self.calls
            for span in self._around(event.number)
            for source in (*event.reads, *(value.source for value in event.inputs))
            if source is not None and source < span.new.number
        )

    def _around(self, number: int) -> Iterator[Call]:
        parent = self._parents.get(number)
        while parent is not None:
            if parent in self.calls:
                yield self.calls[parent]
            parent = self._parents.get(parent)

    def writer(self, number: int | None) -> Call | None:
        """Find that event or, if only the target has it, the span that it is in."""
        return None if number is None else self.calls.get(number) or next(self._around(number), None)

    def read_by(self, call: Call) -> list[Call]:
        """The earlier calls whose outputs it used, beside its inputs."""
        writers = map(self.writer, (*call.new.reads, *self._read_inside.get(call, ())))
        return [each for each in dict.fromkeys(writers) if each and each.new.number < call.new.number]


def _matched(old: list[Event], new: list[Event]) -> Iterator[tuple[Event, Event]]:
    """Go by their order. If one side makes more such calls, as to find out shapes, go by their inputs."""
    if len(old) == len(new):
        yield from zip(*(sorted(side, key=lambda e: e.occurrence) for side in (old, new)), strict=True)
        return
    waiting = grouped((_given(event), event) for event in reversed(old))
    for event in new:
        if alike := waiting.get(_given(event)):
            yield alike.pop(), event


def _given(event: Event) -> tuple[int, ...]:
    return tuple(value.checksum for value in event.inputs if value.size > 1)
