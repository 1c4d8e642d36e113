"""The checkpoints that wait in the run folder between their writer and their readers."""

import contextlib
import math
import uuid
from collections.abc import Awaitable, Callable, Iterable, Iterator
from pathlib import Path

from matrix.core.codes import NoteCode
from matrix.core.digests import digest
from matrix.core.place import Place
from matrix.core.verdicts import Verdict
from matrix.engine.once import Once
from matrix.planning.cells import Cell
from matrix.rankside import folders
from matrix.store.folder import CHECKPOINTS, RunFolder
from matrix.store.results import Attempt, Build, Record


class Written(Record):
    name: str  # of its folder, and of its logs
    attempt: Attempt
    torch_version: str | None
    build: Build | None
    notes: list[str]
    note_codes: list[NoteCode] = []


class Checkpoints:
    """The attempts of one number read the same checkpoint, so that only the reader differs between them."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder, self._once = folder, Once()
        self._readers: dict[Place, dict[str, float]] = {}  # by row, the next attempt of each cell
        self._kept: dict[Place, list[tuple[int, str]]] = {}

    def expect(self, cells: Iterable[Cell]) -> None:
        """Note the cells that are about to run. What earlier ones have read is gone."""
        self._once, self._readers = Once(), {}
        for cell in cells:
            if cell.writer:
                self._readers.setdefault(cell.place.without("torch"), {})[cell.id] = 0

    def path(self, name: str) -> Path:
        return self._folder.path / CHECKPOINTS / name

    @contextlib.contextmanager
    def temporary(self) -> Iterator[Path]:
        """Yields a place for one that no other cell reads."""
        try:
            yield (path := self.path(_new_name()))
        finally:
            folders.remove(str(path))

    async def written(
        self, writer: Cell, number: int, fresh: bool, write: Callable[[str], Awaitable[Written]]
    ) -> Written:
        key = f"checkpoint-{digest(writer.id, writer.fingerprint, number, fresh)}"

        async def find_or_write() -> Written:
            pinned = self._folder.state.pins.get(key)  # by a run that was stopped
            if pinned and self.path(pinned["name"]).is_dir():
                found = Written.model_validate(pinned)
            elif (found := await write(_new_name())).attempt.verdict is Verdict.PASSED:
                self._folder.pin(key, found.model_dump(mode="json", exclude_defaults=True))
            self._kept.setdefault(writer.place.without("torch"), []).append((number, found.name))
            return found

        return await self._once(key, find_or_write)

    def moved_on(self, cell: Cell, number: float = math.inf) -> None:
        """Note that it will read none before that number. A checkpoint may be large, so it goes early."""
        if readers := self._readers.get(row := cell.place.without("torch")):
            readers[cell.id] = number
            for kept in [kept for kept in self._kept.get(row, ()) if kept[0] < min(readers.values())]:
                self._kept[row].remove(kept)
                folders.remove(str(self.path(kept[1])))


def _new_name() -> str:
    return f"write-{uuid.uuid4().hex[:12]}"
