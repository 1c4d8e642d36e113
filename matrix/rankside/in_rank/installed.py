"""Which installed package a file belongs to."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import sys


@functools.lru_cache(maxsize=4096)
def package_of(filename: str) -> tuple[str, str] | None:
    """Return the name of its distribution, and its path from the folder that it is imported from."""
    folders = [each for each in sys.path if isinstance(each, str) and filename.startswith(f"{each}/")]
    folder = max(folders, key=len, default="")
    if not folder:
        return None
    path = filename[len(folder) + 1 :]
    top, is_in_a_folder, _ = path.partition("/")
    name = _distribution(folder, path, top) or (is_in_a_folder and top)
    return (re.sub(r"[-_.]+", "-", name).lower(), path) if name else None


def _distribution(folder: str, path: str, top: str) -> str | None:
    """Not by importlib.metadata, which Python 3.7 lacks and the script may not have imported."""
    infos = _infos_in(folder)
    if top in infos:
        return top
    for name, info in infos.items():
        with contextlib.suppress(OSError), open(os.path.join(folder, info, "RECORD"), "rb") as file:
            if os.fsencode(f"\n{path},") in b"\n" + file.read():
                return name
    return None


@functools.lru_cache(maxsize=64)
def _infos_in(folder: str) -> dict[str, str]:
    names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []  # it may be a zip file
    return {each.partition("-")[0]: each for each in names if each.endswith((".dist-info", ".egg-info"))}
