"""What a script is told about the GPUs that it does not have."""

from __future__ import annotations

import collections
import contextlib
import os
import time
from types import SimpleNamespace
from typing import Any, Callable

from .replacing import nothing, pretend

_NAME, _CAPABILITY = "the CPU, standing in", (8, 0)
_MEASURES = "memory_allocated memory_reserved max_memory_allocated max_memory_reserved".split()
_CHORES = """
    empty_cache init ipc_collect reset_accumulated_memory_stats reset_max_memory_allocated
    reset_peak_memory_stats set_per_process_memory_fraction set_stream synchronize
""".split()


class DeviceProperties(SimpleNamespace):
    """An error about what it lacks names a device, and so is not blamed on torch."""


def pretend_to_have(torch: Any, count: int) -> None:
    current, memory = [0], os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    properties = DeviceProperties(
        name=_NAME, major=_CAPABILITY[0], minor=_CAPABILITY[1], total_memory=memory, multi_processor_count=1
    )

    def set_device(device: Any) -> None:
        current[0] = device if isinstance(device, int) else torch.device(device).index or 0

    answers: dict[str, Callable[..., Any]] = {
        "is_available": lambda: True,
        "is_bf16_supported": lambda *_, **__: True,
        "device_count": lambda: count,
        "set_device": set_device,
        "set_device_index": set_device,
        "current_device": lambda: current[0],
        "current_device_index": lambda: current[0],
        "current_accelerator": lambda *_, **__: torch.device("cuda"),
        "get_device_name": lambda *_, **__: _NAME,
        "get_device_capability": lambda *_, **__: _CAPABILITY,
        "get_device_properties": lambda *_, **__: properties,
        "mem_get_info": lambda *_, **__: (memory, memory),
        "get_memory_info": lambda *_, **__: (memory, memory),
        "memory_stats": lambda *_, **__: collections.defaultdict(int),
        "memory_summary": lambda *_, **__: "",
        "is_current_stream_capturing": lambda: False,
        # The CPU's generator draws what the GPU's would, so a checkpoint must hold its state.
        "get_rng_state": lambda *_, **__: torch.get_rng_state(),
        "get_rng_state_all": lambda: [torch.get_rng_state()] * count,
        "set_rng_state": lambda new_state, *_, **__: torch.set_rng_state(new_state),
        "set_rng_state_all": lambda new_states: torch.set_rng_state(list(new_states)[0]),
        "current_stream": StreamMarker,
        "default_stream": StreamMarker,
        "stream": StreamMarker,
        **dict.fromkeys(_MEASURES, lambda *_, **__: 0),
        **dict.fromkeys(_CHORES, nothing),
    }
    for name, answer in answers.items():
        pretend(torch.cuda, name, answer)
        pretend(getattr(torch, "accelerator", None), name, answer)
    pretend(torch.distributed, "is_nccl_available", lambda: True)
    for name in ("range_push", "range_pop", "mark"):  # also for torch, whose `range` calls them
        setattr(torch.cuda.nvtx, name, nothing)
    _complete_the_cpus_streams(getattr(torch, "cpu", None))
    # torch looks at these classes, so they must stay what they are. Only making one is pretended.
    for kind in (torch.cuda.Stream, torch.cuda.Event, torch.cuda.device):
        kind.__new__ = lambda _, *args, **kwargs: StreamMarker()


def _complete_the_cpus_streams(cpu: Any) -> None:
    """FSDP takes its streams from torch.cpu, where old releases have only their names."""
    if not hasattr(cpu, "Stream"):
        return
    for name in ("__init__", "synchronize", "wait_stream", "wait_event", "record_event", "query"):
        if name not in vars(cpu.Stream):
            setattr(cpu.Stream, name, nothing if name == "__init__" else getattr(StreamMarker, name))
    for name, value in {
        "Event": StreamMarker,
        "current_device": lambda: "cpu",
        "set_device": nothing,
    }.items():
        vars(cpu).setdefault(name, value)


class StreamMarker(contextlib.nullcontext):  # type: ignore[type-arg]
    """A stream, an event, or the choice of one. The CPU has finished each call when it returns."""

    synchronize = wait = wait_stream = wait_event = nothing

    def __init__(self, *_: Any, **__: Any) -> None:
        super().__init__(self)
        self.record()

    def record(self, *_: Any) -> None:
        self._at = time.monotonic()

    def record_event(self, *_: Any) -> StreamMarker:
        return StreamMarker()

    def query(self) -> bool:
        return True

    def elapsed_time(self, later: StreamMarker) -> float:
        return (later._at - self._at) * 1000
