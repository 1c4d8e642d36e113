"""The folder of built environments: atomic builds, locks against other runs, listing and pruning.

The folder may hold the user's own things too, so only a folder with one of our marks is ever deleted from.
"""

import contextlib
import fcntl
import json
import os
import re
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import platformdirs

from matrix.core.errors import InfraError
from matrix.rankside import folders

Say = Callable[[str], None]
_READY = "matrix-ready.json"
_MARK = "made-by-torch-dist-matrix"  # the first file of a folder that we make, and the last to go
_NAME = re.compile(r"(torch-.+|packages)-[0-9a-f]{8,12}")  # the user's copy of an environment has marks too
_STORE = "matrix-store"  # all but the environments and the locks
_DOWNLOADS = ("conda", "uv", "wheels", "scans")


def default_folder() -> Path:
    chosen = os.environ.get("MATRIX_CACHE_DIR")
    return (
        Path(chosen).expanduser().absolute() if chosen else platformdirs.user_cache_path("torch-dist-matrix")
    )


def megabytes_in(folder: Path) -> int:
    files = (os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return sum(os.lstat(file).st_size for file in files) >> 20


@dataclass(frozen=True)
class Entry:
    folder: Path
    about: dict[str, Any] | None  # None: a build that did not finish
    last_used: float


class Cache:
    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or default_folder()
        self._in_use: list[IO[bytes]] = []

    def path_of(self, name: str) -> Path:
        return self.folder / "envs" / name

    def store(self, part: str) -> Path:
        """Where to write downloads, pins or compiled code."""
        _claim(self.folder / _STORE)
        return self.folder / _STORE / part

    def is_built(self, name: str) -> bool:
        return (self.path_of(name) / _READY).exists()

    def ensure(self, name: str, build: Callable[[Path], dict[str, Any]], say: Say) -> Path:
        """Build it if need be: in place, as conda's files name their prefix. The marker is written last."""
        folder = self.path_of(name)
        self._in_use.append(self._lock(f"{name}.use", fcntl.LOCK_SH))
        with self.exclusively(name, say):
            if not self.is_built(name):
                if folder.is_symlink():
                    raise InfraError(f"{folder} is a link to no finished environment; remove the link")
                if is_a_build(folder):
                    _remove_environment(folder)
                _claim(folder)
                try:
                    with self._lock("downloads", fcntl.LOCK_SH):
                        about = build(folder) | {"megabytes": megabytes_in(folder)}
                    _write_json(folder / _READY, about)
                except BaseException:
                    _remove_environment(folder)
                    raise
                say(f"ready, {about['megabytes']:,} MB on disk")
        os.utime(folder / _READY)
        return folder

    @contextlib.contextmanager
    def exclusively(self, name: str, say: Say) -> Iterator[None]:
        try:
            lock = self._lock(name, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say("waiting for another build of it")
            lock = self._lock(name, fcntl.LOCK_EX)
        with lock:
            yield

    def require_space(self, megabytes: int) -> None:
        free = shutil.disk_usage(self.folder).free >> 20
        if free < megabytes:
            raise InfraError(
                f"it needs about {megabytes:,} MB and {self.folder} has {free:,} MB free; "
                "run `matrix envs prune` or set MATRIX_CACHE_DIR"
            )

    def pinned(self, key: str) -> Any:
        try:
            return json.loads((self.folder / _STORE / "pins" / f"{key}.json").read_bytes())
        except (OSError, ValueError):
            return None

    def pin(self, key: str, value: Any) -> None:
        _write_json(self.store("pins") / f"{key}.json", value)

    def entries(self) -> list[Entry]:
        entries = []
        for folder in sorted(filter(is_a_build, self.folder.glob("envs/*"))):
            try:
                marker = folder / _READY
                entries.append(Entry(folder, json.loads(marker.read_bytes()), marker.stat().st_mtime))
            except (OSError, ValueError):
                entries.append(Entry(folder, None, 0.0))
        return entries

    def prune(self, chosen: list[Entry], dry_run: bool) -> Iterator[tuple[Path, bool]]:
        """Each folder, and whether it goes: one that a run is using or building does not.

        The environments that stay need no downloads, since their files are hard links or copies.
        """
        staying = {entry.folder for entry in self.entries()}
        for folder in (entry.folder for entry in chosen):
            with self._if_free(f"{folder.name}.use") as is_free:
                yield folder, is_free
                if is_free:
                    staying.discard(folder)
                    if not dry_run:
                        _remove_environment(folder)
                    yield from self._prune_store([f"compiled/{folder.name}"], dry_run)
        if (self.folder / _STORE / _MARK).exists():
            with self._if_free("downloads") as is_free:
                parts = _DOWNLOADS if staying else (*_DOWNLOADS, "compiled", "pins")
                yield from self._prune_store(parts if is_free else (), dry_run)

    def _prune_store(self, parts: Iterable[str], dry_run: bool) -> Iterator[tuple[Path, bool]]:
        store = (self.folder / _STORE).resolve()
        for part in parts if (store / _MARK).exists() else ():
            if (store / part).is_dir() and (store / part).resolve() == store / part:  # we make no links
                if not dry_run:
                    folders.remove(str(store / part))
                yield self.folder / _STORE / part, True

    @contextlib.contextmanager
    def _if_free(self, name: str) -> Iterator[bool]:
        try:
            lock = self._lock(name, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            yield False
        else:
            with lock:
                yield True

    def close(self) -> None:
        while self._in_use:
            self._in_use.pop().close()

    def _lock(self, name: str, mode: int) -> IO[bytes]:
        # flock itself, because a run must share an environment with others and exclude only pruning.
        (self.folder / "locks").mkdir(parents=True, exist_ok=True)
        file = (self.folder / "locks" / name).open("ab")
        try:
            fcntl.flock(file, mode)
        except BaseException:
            file.close()
            raise
        return file


def _claim(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    names = os.listdir(folder)
    if _MARK not in names:
        if names:
            raise InfraError(f"{folder} is in the way, and nothing shows that matrix made it; move it away")
        (folder / _MARK).touch()


def is_a_build(folder: Path) -> bool:
    is_marked = any(os.path.isfile(folder / name) for name in (_MARK, _READY))
    return is_marked and bool(_NAME.fullmatch(folder.name)) and not folder.is_symlink()


def _remove_environment(folder: Path) -> None:
    """Remove it in an order that leaves an unfinished build of ours, if it is cut short."""
    folder.mkdir(exist_ok=True)
    (folder / _MARK).touch()
    (folder / _READY).unlink(missing_ok=True)
    for path in folder.iterdir():
        if path.is_dir() and not path.is_symlink():
            folders.remove(str(path))
    folders.remove(str(folder))


def _write_json(path: Path, value: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{os.getpid()}.{time.monotonic_ns()}")
    partial.write_text(json.dumps(value))
    partial.replace(path)
