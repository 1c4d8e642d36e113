"""Removing what a script left behind."""

from __future__ import annotations

import contextlib
import os
import shutil


def remove(path: str) -> None:
    """Remove a tree, also where a script has taken away its own permissions."""
    shutil.rmtree(path, ignore_errors=True)
    if not os.path.lexists(path):
        return
    for parent, names, _ in os.walk(path):
        for folder in (os.path.join(parent, name) for name in names):
            if not os.path.islink(folder):
                with contextlib.suppress(OSError):
                    os.chmod(folder, 0o700)
    shutil.rmtree(path, ignore_errors=True)
