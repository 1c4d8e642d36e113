"""A folder of any size as pieces, each small enough for one call to an actor."""

import os
import stat
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from matrix.supervision.orders import Piece
from matrix.supervision.remote import Remote

BATCH_BYTES = 32 << 20


class Folders:
    """The methods by which an actor gives the driver the folders of its node."""

    def list_folder(self, folder: str) -> list[Piece]:
        return listing(folder)

    def read_pieces(self, folder: str, batch: list[Piece]) -> list[Piece]:
        return read(folder, batch)

    def write_pieces(self, folder: str, batch: list[Piece]) -> None:
        write(folder, batch)


async def fetch(node: Remote[Folders], folder: str, wanted: Iterable[Piece]) -> AsyncIterator[list[Piece]]:
    """Bring those pieces of a node's folder, a batch at a time."""
    for batch in batches(wanted):
        yield await node.call(Folders.read_pieces, folder, batch)


def listing(folder: str) -> list[Piece]:
    """List a folder's pieces without their content. A folder comes before what it holds."""
    found = []
    for parent, folders, files in os.walk(folder):
        for path in (os.path.join(parent, name) for name in sorted(folders + files)):
            name, status = os.path.relpath(path, folder), os.lstat(path)
            if stat.S_ISLNK(status.st_mode):
                found.append(Piece(name, status.st_mode, link=_target(path, folder)))
            elif stat.S_ISDIR(status.st_mode):
                found.append(Piece(name, status.st_mode))
            elif stat.S_ISREG(status.st_mode):
                found += [
                    Piece(name, status.st_mode, offset, min(BATCH_BYTES, status.st_size - offset))
                    for offset in range(0, max(1, status.st_size), BATCH_BYTES)
                ]
    return found


def _target(link: str, folder: str) -> str:
    """Read a link. One such as `latest`, which leads into the folder, must lead into each copy of it."""
    target = os.readlink(link)
    return os.path.relpath(target, os.path.dirname(link)) if Path(target).is_relative_to(folder) else target


def batches(pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
    batch: list[Piece] = []
    size = 0
    for piece in pieces:
        if size + piece.size > BATCH_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(piece)
        size += piece.size
    if batch:
        yield batch


def read(folder: str, batch: list[Piece]) -> list[Piece]:
    def filled(piece: Piece) -> Piece:
        with open(os.path.join(folder, piece.name), "rb") as file:
            file.seek(piece.offset)
            return replace(piece, content=file.read(piece.size))

    return [filled(piece) if piece.size else piece for piece in batch]


def write(folder: str, batch: list[Piece]) -> None:
    for piece in batch:
        path = Path(folder, piece.name)
        if piece.link is not None:
            path.symlink_to(piece.link)
        elif stat.S_ISDIR(piece.mode):
            path.mkdir(exist_ok=True)
        else:
            with path.open("ab") as file:
                file.write(piece.content)
            path.chmod(stat.S_IMODE(piece.mode) | stat.S_IRUSR | stat.S_IWUSR)
