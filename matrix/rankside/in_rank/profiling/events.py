"""Share out the time and the memory of torch's profile among the outermost calls and the job's lines.

Releases break an operator up in other ways, so what it calls counts as its own,
and so does its backward pass.
"""

from __future__ import annotations

import bisect
import re
import statistics
from collections import Counter
from typing import Any, Iterator, NamedTuple, Sequence

from .timeline import Spot, Timeline

MARK = "matrix::step"  # begins each step, and ends the last
OPERATOR, WAITING, OUTSIDE = "operator", "waiting", "outside"
_COLLECTIVE = re.compile(r"(?:gloo|nccl|mpi|ucc|xccl):(\w+)")
_COMMUNICATES = re.compile(r"_?c10d\w*::|record_param_comms")
_BACKWARD = "autograd::engine::evaluate_function: "
_COMPILED = re.compile(r"Torch-Compiled Region|CompiledFunction")
_COMPILING = re.compile(r"^dynamo$|\(dynamo_timed\)")


class Key(NamedTuple):
    kind: str
    call: str | None
    spot: Spot


class _Span(NamedTuple):
    start: int
    end: int
    kind: str
    call: str | None
    forward: int | None = None  # when the operator ran, whose backward pass this is


class Profile:
    """Times are in nanoseconds, on the profiler's clock."""

    def __init__(self, roots: Sequence[Any], timeline: Timeline, began: int) -> None:
        """`began`: the timeline's time at the first mark."""
        self._timeline = timeline
        self._marks: list[int] = []
        self._collectives: list[_Span] = []
        self._allocations: list[tuple[int, str, int, int]] = []
        self._forwards: dict[int, _Span] = {}  # by autograd's number
        calls = sorted(self._outermost(roots), key=lambda span: span.start)
        self._marks.sort()
        self._shift = began - self._marks[0]
        self._collectives.sort(key=lambda span: span.start)
        # A collective runs on a thread of its own. Where no operator runs meanwhile, the job waits for it.
        waits = _without_overlaps(self._collectives, self._marks[0], self._marks[-1])
        self._spans = list(_filled(_without_overlaps(calls, self._marks[0], self._marks[-1]), waits))
        self._starts = [span.start for span in self._spans]

    def times(self) -> Counter[Key]:
        """Return each call's time in its median step, so that one stall of the machine blames nothing."""
        steps = [self._times_between(*ends) for ends in zip(self._marks, self._marks[1:])]
        keys = {key for step in steps for key in step}
        return +Counter({key: statistics.median_low(step[key] for step in steps) for key in keys})

    def _times_between(self, start: int, end: int) -> Counter[Key]:
        total: Counter[Key] = Counter()
        first, last = bisect.bisect_right(self._starts, start) - 1, bisect.bisect_left(self._starts, end)
        for span in self._spans[first:last]:
            within = max(span.start, start) + self._shift, min(span.end, end) + self._shift
            for spot, length in self._timeline.between(*within):
                total[self._key(span, spot)] += length
        return total

    def memory(self) -> Iterator[tuple[str, Key, int, float]]:
        """Yield what each call held on each kind of device at the peak, and what it kept of each step.

        The last step's tensors may only be waiting for the next to replace them, so they are not kept yet.
        """
        self._allocations.sort()
        for device in {each[1] for each in self._allocations}:
            events = [each for each in self._allocations if each[1] == device]
            _, busiest = _alive_after(events)
            peak = self._by_call(_alive_after(events[:busiest])[0])
            kept = self._by_call([each for each in _alive_after(events)[0] if each[0] < self._marks[-2]])
            for key in {*peak, *kept}:
                yield device, key, peak[key], kept[key] / max(1, len(self._marks) - 2)

    def _by_call(self, blocks: list[tuple[int, int]]) -> Counter[Key]:
        total: Counter[Key] = Counter()
        for moment, size in blocks:
            span = self._spans[max(0, bisect.bisect_right(self._starts, moment) - 1)]
            total[self._key(span, self._timeline.spot_at(moment + self._shift))] += size
        return total

    def _key(self, span: _Span, spot: Spot) -> Key:
        # `loss.backward()` says little, so a backward pass goes to the line of its forward pass.
        if span.forward is not None and spot == self._timeline.spot_at(span.start + self._shift):
            spot = self._timeline.spot_at(span.forward + self._shift)
        return Key(span.kind, span.call, spot if span.kind == OUTSIDE else spot._replace(package=None))

    def _outermost(self, roots: Sequence[Any]) -> Iterator[_Span]:
        """Yield the outermost calls, and note what lies at any depth."""
        pending: list[tuple[Any, _Span | None]]
        pending = [(root, None) for root in sorted(roots, key=lambda each: -each.start_time_ns)]
        while pending:
            event, outer = pending.pop()
            name, fields, start = event.name, event.extra_fields, event.start_time_ns
            # One that had not ended when the profile did has no end.
            end = event.end_time_ns if event.end_time_ns >= start else sum(self._marks) + start
            collective, sequence = _COLLECTIVE.match(name), getattr(fields, "sequence_number", -1)
            if name == MARK:
                self._marks.append(start)
            elif hasattr(fields, "alloc_size"):
                self._allocations.append((start, fields.device.type, fields.ptr, fields.alloc_size))
            elif collective:
                outer = _Span(start, end, WAITING, collective[1])
                self._collectives.append(outer)
            elif not outer and _is_a_call(name, fields):
                outer = _Span(start, end, WAITING if _COMMUNICATES.match(name) else OPERATOR, _call(name))
                forward = self._forwards.get(sequence) if name.startswith(_BACKWARD) else None
                yield outer._replace(call=forward.call, forward=forward.start) if forward else outer
            if outer and sequence >= 0 and "Backward" not in name:
                self._forwards[sequence] = outer._replace(start=start)
            pending.extend((child, outer) for child in reversed(event.children))


def _is_a_call(name: str, fields: Any) -> bool:
    """Other labels only group calls, as DDP's does. An optimizer's and a loader's have a # in them."""
    scope = getattr(getattr(fields, "scope", None), "name", None)
    is_a_whole = "#" in name or bool(_COMPILING.search(name) or _COMPILED.match(name))
    return scope is not None and (scope != "USER_SCOPE" or is_a_whole)


def _call(name: str) -> str:
    """Name it as a job would, and alike on every release."""
    if _COMPILING.search(name):
        return "torch.compile"
    if _COMPILED.search(name):
        return "compiled code"
    if name.startswith("enumerate(DataLoader)"):
        return "DataLoader"
    return re.sub(r"(?<=Backward)\d+$", "", name.replace(_BACKWARD, "").rpartition("#")[2])


def _without_overlaps(spans: list[_Span], start: int, end: int) -> list[_Span]:
    """Cover that time exactly once. The earlier span wins, and a gap is outside the operators."""
    whole = []
    for span in [*spans, _Span(end, end, OUTSIDE, None)]:
        first, last = min(max(span.start, start), end), min(span.end, end)
        if first > start:
            whole.append(_Span(start, first, OUTSIDE, None))
        if last > first:
            whole.append(span._replace(start=first, end=last))
        start = max(first, last)
    return whole


def _filled(spans: list[_Span], filling: list[_Span]) -> Iterator[_Span]:
    """Fill the gaps of one cover from another."""
    at = 0
    for span in spans:
        start = span.start
        while span.kind == OUTSIDE and start < span.end:
            while filling[at].end <= start:
                at += 1
            part = filling[at]._replace(start=start, end=min(span.end, filling[at].end))
            yield part
            start = part.end
        if span.kind != OUTSIDE:
            yield span


def _alive_after(events: list[tuple[int, str, int, int]]) -> tuple[list[tuple[int, int]], int]:
    """Return when each living block was made and its size, and after how many events most was held."""
    alive: dict[int, tuple[int, int]] = {}
    held = most = busiest = 0
    for count, (moment, _, address, size) in enumerate(events, 1):
        held -= alive.pop(address, (0, 0))[1]
        if size > 0:
            alive[address] = moment, size
            held += size
        if held > most:
            most, busiest = held, count
    return list(alive.values()), busiest
