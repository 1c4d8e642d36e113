"""Whether this process is getting on, from samples of its working threads.

Until the time limit a sample is shallow: it sees where those threads are and whether they ran. Only past the
limit is it deep and reads their variables, because that keeps the script's objects alive for longer.
"""

from __future__ import annotations

import collections
import ctypes
import operator
import os
import time
from functools import partial

from ..messages import Sample
from . import loops, threads
from .startup import Startup, collectives_begun
from .threads import WorkingThread

_RECENT_SAMPLES = 8
_HOLD_MICROSECONDS = 25_000
_COMPUTING_SECONDS = 0.002
_hold_the_gil = partial(ctypes.PyDLL(None).usleep, _HOLD_MICROSECONDS)


class _Novelty:
    """A poll shows something new now and then. A compiler or an import does so all the time."""

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._recent: collections.deque[bool] = collections.deque(maxlen=_RECENT_SAMPLES)

    def add(self, sight: object) -> None:
        self._recent.append(hash(sight) not in self._seen)
        self._seen.add(hash(sight))

    @property
    def lately(self) -> bool:
        return any(self._recent)

    @property
    def steadily(self) -> bool:
        """At first all is new, so it takes more sights than a poll has: its loop, and the call in it."""
        new = sum(self._recent)
        return new > 2 and self._recent[-1] and new * 2 > len(self._recent)


class Sampler:
    def __init__(self) -> None:
        self._last: dict[object, object] = {}
        self._were_reading: list[int | None] = []
        self._lines, self._calls = _Novelty(), _Novelty()
        self._startup = Startup() if os.environ.get("CUDA_VISIBLE_DEVICES") else None

    def sample(self, deep: bool) -> Sample:
        found = threads.find()
        ran = [thread for thread in found if self._has_run(thread)]
        last_awaited = [thread for thread in found if thread.awaited][-1]
        polls = last_awaited in ran and not last_awaited.in_collective
        if not (polls or last_awaited.waits_in_python):  # then no other thread can be what it waits for
            found, ran = ([thread for thread in some if thread.awaited] for some in (found, ran))
        frames = [frame for thread in found for frame in thread.stack]
        self._lines.add(tuple((frame.f_code.co_filename, frame.f_lineno) for frame in frames))
        in_import = any(frame.f_code.co_filename.startswith("<frozen importlib") for frame in frames)
        seen = Sample(
            deep=deep,
            ran=bool(ran),
            importing=in_import and self._lines.lately,
            starting=self._startup is not None and self._startup.may_be_under_way(last_awaited),
            polls=polls,
            waits_for_a_child=any(thread.waits_for_a_child for thread in found),
        )
        return self._look_closely(seen, found, ran) if deep else seen

    def _look_closely(self, seen: Sample, found: list[WorkingThread], ran: list[WorkingThread]) -> Sample:
        states = [(thread, loops.read(thread.stack, thread.awaited)) for thread in found]
        # What changes while a thread stands still is the doing of some other thread.
        changed = [
            self._changed(("state", thread.id), state.marks) and thread in ran for thread, state in states
        ]
        self._calls.add(tuple(state.calls for _, state in states))
        collectives = self._changed("collectives", collectives_begun()) and any(
            thread.awaited for thread in ran
        )
        written = [threads.bytes_written(thread.id) for thread in found if thread.awaited]
        reading = [thread for thread in found if thread.awaited and thread.is_reading]
        # Nothing but data wakes a thread that stays in a read.
        gets_data = any(thread in ran and thread.id in self._were_reading for thread in reading)
        self._were_reading = [thread.id for thread in reading]
        return seen._replace(
            moved=any(changed) or collectives or gets_data or (bool(ran) and self._calls.steadily),
            reads=bool(reading),
            wrote=self._changed("written", written) or None in written,
            computes=_in_a_long_call([thread for thread in ran if not thread.in_collective]),
            naps=tuple(state.nap for thread, state in states if state.nap and thread.awaited),
        )

    def _has_run(self, thread: WorkingThread) -> bool:
        seconds = threads.cpu_seconds(thread.id)
        return seconds is None or self._changed(("cpu", thread.id), seconds)

    def _changed(self, subject: object, now: object) -> bool:
        before, self._last[subject] = self._last.get(subject, now), now
        return before != now


def _in_a_long_call(running: list[WorkingThread]) -> bool:
    """Whether a thread goes on while we hold the GIL, as only a native computation does, and no poll."""
    clocks = [partial(time.clock_gettime, threads.cpu_clock(thread.id)) for thread in running if thread.id]
    if not clocks:
        return False
    # One call into C does it all: between two lines of Python we would have to hand the GIL back.
    readings = list(map(operator.methodcaller("__call__"), [*clocks, _hold_the_gil, *clocks]))
    return any(now - was > _COMPUTING_SECONDS for was, now in zip(readings, readings[len(clocks) + 1 :]))
