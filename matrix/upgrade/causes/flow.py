"""Follow a difference in the training back through the calls, and the ranks, that carried it."""

import math
import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from matrix.core.grouping import grouped
from matrix.rankside.trace_records import ARRIVAL, BACKWARD, COMPILED, EXIT, GRADIENT, SPAN, STEP
from matrix.upgrade.causes.alignment import AlignedRank, Call
from matrix.upgrade.causes.differences import Difference, kind_of

_POINT_TO_POINT = re.compile(r"i?(send|recv)|batch_isend_irecv")


class Flow:
    def __init__(self, ranks: list[AlignedRank]) -> None:
        self.calls = sorted((c for rank in ranks for c in rank.calls.values()), key=lambda c: c.new.ended)
        self._differing = [call for call in self.calls if call.outputs]
        talking = [call for call in self.calls if call.new.communicates]
        self._by_turn = grouped((call.turn, call) for call in talking)
        self._by_name = grouped((_meeting(call), call) for call in talking)
        self._ranks = len(ranks)

    @cached_property
    def has_compiled_code(self) -> bool:
        return any(call.new.kind == COMPILED for call in self.calls)

    def leading_to_the_training(self) -> list[Call]:
        """Return the calls whose differences reach a loss, a gradient or a weight, the first first."""
        ends = (
            call
            for call in self.calls
            if (call.new.kind == STEP and call.outputs)
            or (call.new.phase == "backward" and (call.outputs or (call.new.kind == SPAN and call.inputs)))
        )
        return self._leading_to(ends)

    def leading_to_what_is_printed(self) -> list[Call]:
        return self._leading_to(call for call in self._differing if call.new.kind == EXIT)

    def _leading_to(self, ends: Iterable[Call]) -> list[Call]:
        waiting, met = list(ends), set[Call]()
        # Where a difference comes from nowhere, it may have gone through one of these. Each is taken once.
        ways_out = [c for c in reversed(self._differing) if c.new.kind == EXIT or c.new.communicates]
        everything = self._differing[::-1]
        while waiting:
            if (call := waiting.pop()) in met:
                continue
            met.add(call)
            waiting += call.handed_on_from or self._upstream(call)
            pool = (
                everything if call.new.kind == COMPILED else ways_out if self.comes_from_nowhere(call) else []
            )
            while pool and pool[-1].new.ended <= call.new.ended:
                waiting.append(pool.pop())
        return [call for call in self.calls if call in met and call.outputs]

    def _upstream(self, call: Call) -> Iterator[Call]:
        for each in (call, *self._peers(call)):
            for _, value in (
                *each.inputs.unequal,
                *(each.forward.inputs.unequal if each.forward is not each else ()),
            ):
                writer = each.rank.writer(value.source)
                # A collective that is not waited for has no outputs of its own.
                yield from [writer] if writer and (writer.outputs or writer.new.communicates) else []
            yield from (read for read in each.rank.read_by(each) if read.outputs)
            yield from each.differing_inside
        yield from self._reordered_data(call)

    def _reordered_data(self, call: Call) -> list[Call]:
        """A split or a sampler keeps what it drew in Python's lists."""
        if call.new.kind != SPAN or call.new.phase != "data":
            return []
        return [each for each in self._first_shuffle if each.new.ended <= call.new.began]

    @cached_property
    def _first_shuffle(self) -> list[Call]:
        return [c for c in self._differing if c.new.kind == SPAN and c.new.drew and c.new.phase == "data"][:1]

    def _peers(self, call: Call) -> list[Call]:
        """What the other ranks may have sent it: the call on its line, or else any of its name."""
        if not call.new.communicates:
            return []
        peers = self._by_turn[call.turn]
        if len(peers) < self._ranks or _POINT_TO_POINT.fullmatch(call.new.name):
            peers = [each for each in self._by_name[_meeting(call)] if each.new.began <= call.new.ended]
        return [each for each in peers if each.rank is not call.rank]

    def comes_from_nowhere(self, call: Call) -> bool:
        """Whether it gets a difference that no traced call made. A gradient's way is not followed."""
        if call.new.kind == BACKWARD or (call.new.kind == ARRIVAL and call.new.phase == "backward"):
            return False
        writers = (call.rank.writer(value.source) for _, value in call.inputs.unequal)
        return call.new.kind == ARRIVAL or any(
            not writer or (not writer.outputs and writer.new.step == call.new.step) for writer in writers
        )

    def difference_before(self, call: Call) -> float | None:
        """How large a difference went into it, on any rank. None: there was none at all."""
        sizes: list[float] = []
        for each in (call, *self._peers(call)):
            given = (each.inputs, each.forward.inputs, *(read.outputs for read in each.rank.read_by(each)))
            sizes += [difference.size for difference in given if difference]
            sizes += [_size_inside(each.differing_inside)] if each.differing_inside else []
            sizes += [math.inf] if each.has_unmatched_inside else []
        sizes += [each.outputs.size for each in self._reordered_data(call)]
        if call.new.kind == COMPILED:  # it may have used anything
            earlier = [each for each in self._differing if each.new.ended <= call.new.began]
            sizes += [_size_inside(earlier)] if earlier else []
            sizes += [each.outputs.size for each in earlier if each.new.kind == BACKWARD]
        return max(sizes, default=None)


def _size_inside(calls: list[Call]) -> float:
    """Where the gradients before their reduction are among them, those speak for all."""
    local = [
        call
        for call in calls
        if call.new.kind in (ARRIVAL, COMPILED) and kind_of(call.outputs.unequal[0][1]) == GRADIENT
    ]
    return Difference([pair for call in local or calls for pair in call.outputs.pairs]).size


def _meeting(call: Call) -> tuple[int, str, str]:
    name = "send" if _POINT_TO_POINT.fullmatch(call.new.name) else call.new.name
    return call.new.step, call.new.kind, name
