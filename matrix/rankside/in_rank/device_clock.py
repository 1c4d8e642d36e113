"""When a GPU finished a step. The host runs far ahead of it, so the host's clock times only the queueing."""

from __future__ import annotations

import sys
import time
from typing import Any, NamedTuple


class Mark(NamedTuple):
    at: float  # monotonic seconds on the host
    device: Any
    event: Any  # None on a CPU


def mark(device: Any) -> Mark:
    """Mark the end of what has been queued, without waiting for it."""
    cuda, event = sys.modules["torch"].cuda, None
    if device.type == "cuda":
        event = cuda.Event(enable_timing=True)
        event.record(cuda.current_stream(device))
    return Mark(time.monotonic(), device, event)


class DeviceClock:
    def __init__(self) -> None:
        self._latest: dict[Any, Mark] = {}

    def time_of(self, mark: Mark) -> float:
        """Wait for a mark. Each is counted from the one before, since CUDA gives a span in float32."""
        if mark.event is not None:
            mark.event.synchronize()
            earlier = self._latest.get(mark.device)
            if earlier:
                mark = mark._replace(at=earlier.at + earlier.event.elapsed_time(mark.event) / 1000)
            self._latest[mark.device] = mark
        return mark.at
