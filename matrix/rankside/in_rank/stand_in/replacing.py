"""The two ways in which the stand-in replaces a function of torch."""

from __future__ import annotations

import functools
import sys
from typing import Any, Callable


def on_cpu(device: Any) -> Any:
    """Turn a GPU into the CPU. A bare number means that GPU."""
    if type(device) is int or (isinstance(device, str) and device.startswith("cuda")):
        return "cpu"
    torch = sys.modules["torch"]
    return torch.device("cpu") if isinstance(device, torch.device) and device.type == "cuda" else device


def nothing(*_: Any, **__: Any) -> None:
    return None


def redirect(owner: Any, name: str, positions: dict[str, int], **changes: Callable[[Any], Any]) -> None:
    """Pass each of those arguments through its change, whether it comes by name or at that position."""
    original = getattr(owner, name, None)
    if owner is None or original is None:  # this release lacks it
        return

    @functools.wraps(original)
    def redirected(*given: Any, **named: Any) -> Any:
        args = list(given)
        for key, change in changes.items():
            if key in named:
                named[key] = change(named[key])
            elif key in positions and positions[key] < len(args):
                args[positions[key]] = change(args[positions[key]])
        return original(*args, **named)

    setattr(owner, name, redirected)


def pretend(owner: Any, name: str, answer: Callable[..., Any]) -> None:
    original = getattr(owner, name, None)
    if original is None:
        return

    @functools.wraps(original)
    def pretending(*args: Any, **kwargs: Any) -> Any:
        caller = sys._getframe(1).f_globals.get("__name__", "")
        is_torch = caller.partition(".")[0] == "torch" and not caller.startswith("torch.testing")
        return (original if is_torch else answer)(*args, **kwargs)

    setattr(owner, name, pretending)
