"""The folder of built environments: atomic builds, locks against other runs, listing and pruning."""

import contextlib
import fcntl
import json
import os
import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import platformdirs

from matrix.errors import InfraError
from matrix.rankside import folders

Say = Callable[[str], None]
_READY = "matrix-ready.json"
_DOWNLOADS = ("conda", "uv", "wheels", "compiled", "pins")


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

    def is_built(self, name: str) -> bool:
        return (self.path_of(name) / _READY).exists()

    def ensure(self, name: str, build: Callable[[Path], dict[str, Any]], say: Say) -> Path:
        """Built in place, as conda's files name their prefix. The marker, written last, makes it exist."""
        folder = self.path_of(name)
        self._in_use.append(self._lock(f"{name}.use", fcntl.LOCK_SH))
        with self.exclusively(name, say):
            if not self.is_built(name):
                folders.remove(str(folder))
                try:
                    with self._lock("downloads", fcntl.LOCK_SH):
                        about = build(folder) | {"megabytes": megabytes_in(folder)}
                    _write_json(folder / _READY, about)
                except BaseException:
                    folders.remove(str(folder))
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
            return json.loads((self.folder / "pins" / f"{key}.json").read_bytes())
        except (OSError, ValueError):
            return None

    def pin(self, key: str, value: Any) -> None:
        _write_json(self.folder / "pins" / f"{key}.json", value)

    def entries(self) -> list[Entry]:
        entries = []
        for folder in sorted(self.folder.glob("envs/*")):
            try:
                marker = folder / _READY
                entries.append(Entry(folder, json.loads(marker.read_bytes()), marker.stat().st_mtime))
            except (OSError, ValueError):
                entries.append(Entry(folder, None, 0.0))
        return entries

    def remove(self, entry: Entry) -> bool:
        """False if a run is using or building it."""
        try:
            with self._lock(f"{entry.folder.name}.use", fcntl.LOCK_EX | fcntl.LOCK_NB):
                (entry.folder / _READY).unlink(missing_ok=True)
                folders.remove(str(entry.folder))
                folders.remove(str(self.folder / "compiled" / entry.folder.name))
        except BlockingIOError:
            return False
        return True

    def remove_downloads(self) -> None:
        """Environments keep working: their files are hard links or copies."""
        names = _DOWNLOADS[:3] if self.entries() else _DOWNLOADS
        with contextlib.suppress(BlockingIOError), self._lock("downloads", fcntl.LOCK_EX | fcntl.LOCK_NB):
            for name in names:
                folders.remove(str(self.folder / name))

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


def _write_json(path: Path, value: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{os.getpid()}.{time.monotonic_ns()}")
    partial.write_text(json.dumps(value))
    partial.replace(path)
