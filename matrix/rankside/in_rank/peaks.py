"""The most memory that this process has held: on its GPUs, and on the host before its training began."""

from __future__ import annotations

import sys
from typing import Any

from .. import processes
from . import taps
from .imports import after_import

_RESET = "reset_peak_memory_stats"  # reset_max_memory_allocated and reset_max_memory_cached call it

_on_gpus: dict[int, int] = {}
_at_start_up: int | None = None


def install() -> None:
    after_import({"torch": _watch_resets})


def _watch_resets(torch: Any) -> None:
    """Jobs that log their own peak reset the allocator's counter, so it is read just before."""
    for package in ("torch.cuda", "torch.accelerator"):
        module, memory = sys.modules.get(package), sys.modules.get(f"{package}.memory")
        is_alias = getattr(module, _RESET, None) is getattr(memory, _RESET, None)
        # torch.compile knows the function by its identity, so both names keep meaning the same one.
        if taps.tap(memory, _RESET, _before_a_reset) and is_alias:
            setattr(module, _RESET, getattr(memory, _RESET))


def _before_a_reset(call: taps.Call) -> None:
    on_gpus()


def on_gpus() -> int | None:
    """Read the allocator's own counters, which asks nothing of the device."""
    cuda: Any = sys.modules.get("torch.cuda")
    if not getattr(cuda, "_initialized", False):
        return None
    try:
        for device in range(cuda.device_count()):
            _on_gpus[device] = max(_on_gpus.get(device, 0), int(cuda.max_memory_allocated(device)))
    except Exception:  # the script may have left CUDA in any state
        return None
    return sum(_on_gpus.values())


def watch_start_up() -> None:
    """Start-up ends when the first optimizer is made."""
    after_import(
        {"torch.optim.optimizer": lambda m: taps.tap(m.Optimizer, "_patch_step_function", _optimizer_made)}
    )


def _optimizer_made(call: taps.Call) -> None:
    global _at_start_up
    _at_start_up = _at_start_up or processes.memory("self", "VmHWM")


def at_start_up() -> int | None:
    return _at_start_up
