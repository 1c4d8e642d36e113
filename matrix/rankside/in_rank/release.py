"""Which torch this process has imported, if any, and which rank it is."""

from __future__ import annotations

import os
import sys


def torch_version() -> str | None:
    version = getattr(sys.modules.get("torch"), "__version__", None)
    return None if version is None else str(version)


def torch_release() -> tuple[int, ...]:
    """Its major and minor number."""
    return tuple(int(part) for part in (torch_version() or "").split(".")[:2] if part.isdecimal())


def own_rank() -> int:
    """In its group or, until it has one, as its launcher says."""
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and getattr(distributed, "is_initialized", bool)():
        return max(0, int(distributed.get_rank()))
    told = os.environ.get("RANK", os.environ.get("LOCAL_RANK", ""))
    return int(told) if told.isdecimal() else 0
