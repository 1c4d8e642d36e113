"""Put off what happens while a CUDA graph is recorded: it is done at each replay, and not then."""

from __future__ import annotations

import sys
import weakref
from typing import Any, Callable, Dict, Hashable, NamedTuple

from . import taps


class Replayed(NamedTuple):
    before: Callable[[], None] | None = None
    after: Callable[[], None] | None = None


_Contents = Dict[Hashable, Replayed]
_of_graph: weakref.WeakKeyDictionary[Any, _Contents] = weakref.WeakKeyDictionary()
_recording: list[_Contents] = []


def watch(graphs: Any) -> None:
    """Take the module torch.cuda.graphs."""
    taps.listen(graphs.CUDAGraph, "capture_begin", _capture_begun)
    taps.listen(graphs.CUDAGraph, "capture_end", lambda *_: _recording.clear())
    taps.listen(graphs.CUDAGraph, "replay", lambda graph: taps.aside(lambda _: _tell(graph, "before")))
    taps.after(graphs.CUDAGraph, "replay", lambda graph: _tell(graph, "after"))


def is_capturing() -> bool:
    """Whether a graph is being recorded, which no kernel of ours may join."""
    cuda = sys.modules["torch"].cuda
    return bool(cuda._initialized and getattr(cuda, "is_current_stream_capturing", bool)())


def at_each_replay(key: Hashable, replayed: Replayed) -> None:
    """Add to the graph that is being recorded. What comes again under one key is told once, at its end."""
    for contents in _recording:
        contents.pop(key, None)
        contents[key] = replayed


def _capture_begun(graph: Any, *_: Any, **__: Any) -> None:
    _of_graph[graph] = {}
    _recording[:] = [_of_graph[graph]]


def _tell(graph: Any, moment: str) -> None:
    for replayed in _of_graph.get(graph, {}).values():
        action = getattr(replayed, moment)
        if action:
            action()
