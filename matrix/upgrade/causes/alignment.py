"""Set each traced call of the old side against the same call on the target."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from matrix.core.grouping import grouped
from matrix.rankside.trace_records import ARRIVAL, BACKWARD, SPAN, Event, Replay, identity
from matrix.store.traces import RankTrace
from matrix.upgrade.causes.differences import Difference, paired

_ByKey = dict[tuple[int, str], list[Event]]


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
    def handed_on_from(self) -> list["Call"]:
        """The calls inside it that made its differing outputs, if it added nothing to any of them."""
        makers = [self.rank.calls.get(new.source or 0) for _, new in self.outputs.unequal]
        inside = [each for each in makers if each and each.new.number > self.new.number and each.outputs]
        return inside if self.new.kind == SPAN and len(inside) == len(makers) else []

    @property
    def turn(self) -> tuple[int, str, int]:
        """The same for this call on each rank that makes it."""
        return self.new.step, self.new.key, self.new.occurrence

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
        self._events = {event.number: event for event in new.events}
        was, now = (grouped(((event.step, event.key), event) for event in side.events) for side in (old, new))
        self.calls = {  # by the target's numbers
            pair[1].number: Call(self, *pair)
            for key, events in now.items()
            for pair in _matched(was.get(key, []), events)
        }
        for call in self.calls.values():
            for span in self._around(call.new.number) if call.outputs else ():
                span.differing_inside.append(call)
        by_the_old_numbers = {call.old.number: call for call in self.calls.values()}
        for own, other, calls in ((was, now, by_the_old_numbers), (now, was, self.calls)):
            events = {event.number: event for same in own.values() for event in same}
            for event in _unmatched(own, other, calls):
                for span in _around(event.number, events, calls):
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
        return _around(number, self._events, self.calls)

    def unmatched_writer(self, number: int | None) -> Event | None:
        return None if number is None or number in self.calls else self._events.get(number)

    def writer(self, number: int | None) -> Call | None:
        """Find that event or, if only the target has it, the span that it is in."""
        return None if number is None else self.calls.get(number) or next(self._around(number), None)

    def read_by(self, call: Call) -> list[Call]:
        """The earlier calls whose outputs it used, beside its inputs."""
        writers = map(self.writer, (*call.new.reads, *self._read_inside.get(call, ())))
        return [each for each in dict.fromkeys(writers) if each and each.new.number < call.new.number]


def _around(number: int, events: dict[int, Event], calls: dict[int, Call]) -> Iterator[Call]:
    event = events.get(number)
    while event and event.parent is not None:
        if event.parent in calls:
            yield calls[event.parent]
        event = events.get(event.parent)


def _unmatched(own: _ByKey, other: _ByKey, calls: dict[int, Call]) -> Iterator[Event]:
    """Yield the events that could hide a difference. A release may well arrange its own calls otherwise."""
    handed_on = {value.source for same in own.values() for event in same for value in event.outputs}
    for key, events in own.items():
        left = [event for event in events if event.number not in calls and event.kind != ARRIVAL]
        others_left = len(other.get(key, ())) > len(events) - len(left)
        for event in left:
            is_new = key not in other or event.number in handed_on
            if others_left or (event.is_the_jobs and is_new):
                yield event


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
