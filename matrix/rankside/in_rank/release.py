"""Which torch this process has imported, if any."""

from __future__ import annotations

import sys


def torch_version() -> str | None:
    version = getattr(sys.modules.get("torch"), "__version__", None)
    return None if version is None else str(version)


def torch_release() -> tuple[int, ...]:
    """Its major and minor number."""
    return tuple(int(part) for part in (torch_version() or "").split(".")[:2] if part.isdecimal())
