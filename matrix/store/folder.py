"""Writing and reading a run folder."""

import contextlib
import fcntl
import itertools
import json
import os
import re
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from matrix.core.digests import digest
from matrix.core.errors import InputError, RunFolderError
from matrix.core.observation import Series
from matrix.core.redaction import Redactor
from matrix.rankside import folders
from matrix.store import journal, results_file
from matrix.store.compact import cell_from, many_cells
from matrix.store.journal import JOURNAL
from matrix.store.masking import masked
from matrix.store.results import CellResult, Record, Run, RunInfo

RESULTS = "results.json"
QUALIFICATION = "qualification.json"
BISECTION = "bisect.json"
CHECKPOINTS = "handoff"
RECORDING = "recording"
BLAME = "blame"
TARGET_LOCK = "target-lock"
TARGET_ANSWERS = "target-answers"
DEFAULT_PARENT = Path("matrix-runs")
_WRITTEN_BY_CELLS = ("logs", "files", "series")
_START = b'{"format":'  # of an answer, without white space


def holds_a_run(path: Path) -> bool:
    return any(os.path.exists(path / name) for name in (JOURNAL, RESULTS, QUALIFICATION, BISECTION))


def _check_that_it_is_ours(path: Path) -> None:
    """Refuse a folder in which a run would append to, or replace, a file that is not its own."""
    has_a_run = any((path / name).exists() for name in (JOURNAL, RESULTS))
    for name, start in {JOURNAL: journal.START, QUALIFICATION: _START, BISECTION: _START}.items():
        if os.path.lexists(path / name):
            with (path / name).open("rb") as file:
                found = b"".join(file.read(100).split())
            if not (has_a_run and start.startswith(found[: len(start)])):
                raise InputError(f"{path / name}: is not this run's, and would be lost; choose another --out")
    for name in (TARGET_LOCK, TARGET_ANSWERS):
        if not has_a_run and os.path.lexists(path / name):
            raise InputError(f"{path / name}: is not this run's, and may be lost; choose another --out")


def answer_file(target: str) -> str:
    """Of a target whose answer is not the run's."""
    return f"{TARGET_ANSWERS}/{_as_a_name(target)}/{QUALIFICATION}"


def _as_a_name(label: str) -> str:
    name = re.sub(r"[^\w.+-]+", "-", label, flags=re.ASCII)[-40:].strip(".-")
    return name if name == label else f"{name}-{digest(label)[:6]}".lstrip("-")


def make_folder(path: Path | None) -> Path:
    """That one, or a new one under the default parent."""
    if path is not None:
        with _refusing(path):
            path.mkdir(parents=True, exist_ok=True)
        return path
    stamp = time.strftime("%Y%m%d-%H%M%S")
    number = 1
    while True:
        path = DEFAULT_PARENT / (stamp if number == 1 else f"{stamp}-{number}")
        with contextlib.suppress(FileExistsError), _refusing(path):
            path.mkdir(parents=True)
            return path
        number += 1


def latest_folder() -> Path:
    runs = sorted(DEFAULT_PARENT.glob(f"*/{JOURNAL}"), key=os.path.getmtime)
    if not runs:
        raise InputError(f"--resume: there is no run under {DEFAULT_PARENT}; name one with --out")
    return runs[-1].parent


@contextlib.contextmanager
def _refusing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if isinstance(error, FileExistsError) and path.is_dir():
            raise
        raise InputError(f"{path}: cannot use it as a run folder: {error.strerror}") from None


def read_state(path: Path, with_cells: bool = True) -> journal.State:
    with _refusing(path):
        if (path / JOURNAL).exists():
            return journal.read(path / JOURNAL, with_cells)
    if not (path / RESULTS).exists():
        return journal.State()
    run = load_run(path)
    state = journal.State(results_file.info_of(run))
    state.plan(run.cells)
    return state


def load_run(path: Path) -> Run:
    """From a run folder or its results.json; from the journal, if the run did not reach its end."""
    file = path if path.is_file() else path / RESULTS
    if not file.is_file():
        if not (path / JOURNAL).is_file():
            raise InputError(f"{path}: not a run folder: it has no {RESULTS} and no {JOURNAL}")
        return read_state(path).as_run()
    try:
        return results_file.read(file)
    except (OSError, ValueError, RecursionError) as error:
        if file.with_name(JOURNAL).is_file() and file.name == RESULTS:
            return read_state(file.parent).as_run()
        cause = str(error)
        if isinstance(error, ValidationError):
            first = error.errors()[0]
            cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
        raise InputError(f"{file}: not readable results: {cause}") from None


def write_whole(path: Path, text: str | Iterable[str]) -> None:
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("w", encoding="utf-8") as file:
            file.writelines([text] if isinstance(text, str) else text)
        partial.replace(path)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise RunFolderError(f"cannot write {path}: {error.strerror}") from error


class RunFolder:
    """Everything written here has passed the redactor."""

    def __init__(self, path: Path, redactor: Redactor) -> None:
        self.path, self.redactor = path, redactor
        self._target_locks: dict[str, list[Mapping[str, str]]] = {}
        with _refusing(path):
            _check_that_it_is_ours(path)
            self._journal = os.open(path / JOURNAL, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
        self.last_written = os.fstat(self._journal).st_mtime  # by an earlier run
        try:
            fcntl.flock(self._journal, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._journal)
            raise InputError(f"{path}: another run is writing to this folder") from None
        self.state = journal.read(path / JOURNAL)
        os.ftruncate(self._journal, self.state.whole_bytes)
        if not self.state.cells and (path / RESULTS).exists():
            run = load_run(path)
            self.describe(results_file.info_of(run))
            self.plan(run.cells)
        for name in (RESULTS, QUALIFICATION, BISECTION):  # out of date from here on
            (path / name).unlink(missing_ok=True)
        folders.remove(str(path / TARGET_ANSWERS))

    def describe(self, info: RunInfo) -> None:
        data = self._clean(info)
        self.state.info = RunInfo.model_validate(data)
        self._append({"run": data})

    def plan(self, cells: Iterable[CellResult]) -> None:
        """In one line, so that a run that is cut has all of its plan or none."""
        with many_cells():
            planned, texts = [], []
            for cell in cells:
                texts.append(json.dumps(self._clean(cell, exclude_defaults=True)))
                planned.append(cell_from(texts[-1]))
            self.state.plan(planned)
            self._append_line(f'{{"plan": [{", ".join(texts)}]}}')

    def record(self, cell: CellResult) -> None:
        text = json.dumps(self._clean(cell, exclude_defaults=True))
        self._append_line(f"{journal.CELL}{text}}}")
        self.state.record(cell_from(text))

    def drop(self, ids: list[str]) -> None:
        """Take cells out of the run, with what they wrote."""
        if ids:
            self.state.drop(ids)
            self._append({"drop": ids})
        for key in filter(str.isalnum, ids):  # one from a damaged journal must not name another folder
            for kind in _WRITTEN_BY_CELLS:
                folders.remove(str(self.path / kind / key))

    def copy_from(self, other: "RunFolder", cell_id: str) -> None:
        """Take over a cell's result, with its checks and all that they wrote."""
        cells = [cell for cell in other.state.cells.values() if cell_id in (cell.id, cell.part_of)]
        for kind, cell in itertools.product(_WRITTEN_BY_CELLS, cells):
            for path in (other.path / kind).glob(f"{cell.id}*"):  # its trials' too
                shutil.copytree(path, self.path / kind / path.name, dirs_exist_ok=True)
        self.plan(cells)

    def pin(self, key: str, lock: Any) -> None:
        if self.state.pins.get(key) != lock:
            self.state.pins[key] = lock
            self._append({"pin": [key, masked(lock, self.redactor)]})

    def write_log(self, cell_id: str, attempt: int, rank: int, text: str, of: str = "rank") -> str:
        name = f"logs/{cell_id}/attempt{attempt}-{of}{rank}.log"
        self._write(name, self.redactor(text).encode())
        return name

    def write_files(self, cell_id: str, attempt: int, files: Mapping[str, bytearray]) -> str | None:
        """Store what the probes wrote. Text is masked as a log is, and numbers are kept as a series is."""
        if not files:
            return None
        folder = f"files/{cell_id}/attempt{attempt}"
        folders.remove(str(self.path / folder))  # of an attempt that this one replaces
        for name, content in files.items():
            text = None if b"\0" in content else self.redactor(content.decode(errors="replace"))
            self._write(f"{folder}/{self.redactor.name(name)}", content if text is None else text.encode())
        return folder

    def write_target_lock(self, files: Mapping[str, str], target: str) -> str:
        """Store the files by which a project can adopt that target. Each set of them gets a folder."""
        has_several = len(self.state.info.torches) > 2
        stem = f"{TARGET_LOCK}-{_as_a_name(self.redactor(target))}" if has_several else TARGET_LOCK
        if files not in (sets := self._target_locks.setdefault(stem, [])):
            sets.append(files)
        number = sets.index(files) + 1
        folder = stem if number == 1 else f"{stem}-{number}"
        for name, text in files.items():
            self._write(f"{folder}/{name}", self.redactor(text).encode())
        return folder

    def write_series(self, cell_id: str, attempt: int, series: Sequence[Series]) -> str:
        from matrix.store.series import write_series  # numpy is slow to import

        name = f"series/{cell_id}/attempt{attempt}.npz"
        write_series(self.path / name, series)
        return name

    def drop_checkpoints(self) -> None:
        """Remove those that this run wrote, and nothing else: the folder may be the user's own."""
        for path in (self.path / CHECKPOINTS).glob("write-" + "[0-9a-f]" * 12):
            folders.remove(str(path))
        with contextlib.suppress(OSError):
            (self.path / CHECKPOINTS).rmdir()

    def finish(self) -> None:
        try:
            write_whole(self.path / RESULTS, results_file.pieces_of(self.state.as_run()))
        finally:
            os.close(self._journal)

    def _write(self, name: str, content: bytes | bytearray) -> None:
        try:
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(content)
        except OSError as error:
            raise RunFolderError(f"cannot write {self.path / name}: {error.strerror}") from error

    def _clean(self, record: Record, exclude_defaults: bool = False) -> Any:
        return masked(record.model_dump(mode="json", exclude_defaults=exclude_defaults), self.redactor)

    def _append(self, entry: dict[str, Any]) -> None:
        self._append_line(json.dumps(entry))

    def _append_line(self, text: str) -> None:
        line = text.encode() + b"\n"
        try:
            written = 0
            while written < len(line):
                written += os.write(self._journal, line[written:])
        except OSError as error:
            with contextlib.suppress(OSError):
                os.ftruncate(self._journal, self.state.whole_bytes)
            raise RunFolderError(f"cannot write {self.path / JOURNAL}: {error.strerror}") from error
        self.state.whole_bytes += len(line)
