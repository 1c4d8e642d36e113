"""The outlines of a codebase. They are made on all cores, and kept for each package."""

import multiprocessing
import os
import pickle
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import PurePosixPath

from matrix.scanning.codebase import Codebase, File
from matrix.scanning.memo import Memo
from matrix.scanning.outline import Outline
from matrix.scanning.reading import outline_of

_MOST_PROCESSES, _FILES_AT_ONCE = 8, 16


class Outlines:
    """Each is kept as its worker pickled it, since most scans open only a few."""

    def __init__(self, codebase: Codebase, memo: Memo) -> None:
        self._codebase, self._memo = codebase, memo
        self._packages: dict[str | None, dict[str, bytes]] = {}
        self._opened: dict[File, Outline | None] = {}

    def of(self, file: File) -> Outline | None:
        """None: it has nothing to do with torch."""
        if file not in self._opened:
            self.read([file.package])
            pickled = self._packages[file.package].get(file.name)
            self._opened[file] = pickle.loads(pickled) if pickled else None
        return self._opened[file]

    def read(self, packages: Iterable[str | None]) -> None:
        kept = {name: self._memo.get(*self._key(name)) for name in packages if name not in self._packages}
        self._packages |= {name: outlines or {} for name, outlines in kept.items()}
        if new := [name for name, outlines in kept.items() if outlines is None]:
            files = [file for name in new for file in _worth_reading(self._codebase.packages[name])]
            for file, outline in zip(files, _outlines_of(files), strict=True):
                self._packages[file.package][file.name] = outline
        for name in new:
            self._memo.put(self._packages[name], *self._key(name))

    def _key(self, package: str | None) -> tuple[object, ...]:
        return "outlines", package, self._codebase.stamps[package]


def _worth_reading(files: list[File]) -> list[File]:
    """Of a dependency, take the files that speak of torch, and those through which they are imported."""
    chosen = {file for file in files if file.package is None or b"torch" in file.read()}
    folders = {folder for file in chosen for folder in PurePosixPath(file.name).parents}
    inits = {f"{folder}/__init__.py" for folder in folders}
    return [file for file in files if file in chosen or file.name in inits]


def _outlines_of(files: list[File]) -> list[bytes]:
    processes = min(len(os.sched_getaffinity(0)), _MOST_PROCESSES, len(files) // _FILES_AT_ONCE)
    if processes < 2:
        return list(map(_pickled_outline, files))
    with ProcessPoolExecutor(processes, multiprocessing.get_context("fork")) as pool:
        return list(pool.map(_pickled_outline, files, chunksize=_FILES_AT_ONCE))


def _pickled_outline(file: File) -> bytes:
    return pickle.dumps(outline_of(file))
