"""Carry a checkpoint between the run folder and the nodes of a step, which need share no disk."""

import asyncio
import contextlib
import uuid
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from matrix.core.errors import InfraError, RunFolderError
from matrix.planning.steps import Step
from matrix.rankside import folders
from matrix.supervision import pieces
from matrix.supervision.in_driver.share import NodeShare, Placement
from matrix.supervision.in_host.host import Host
from matrix.supervision.orders import Piece
from matrix.supervision.remote import all_of


@dataclass
class Delivery:
    placement: Placement
    was_read: bool = False  # on any node. It is known once the step is over


def carried(
    kept: Path | None, step: Step, placement: Placement
) -> contextlib.AbstractAsyncContextManager[Delivery]:
    """Bring a step its checkpoint, or fetch what it wrote. `kept` has a folder for each node that wrote."""
    # A job may note the path in its checkpoint, so it finds the same one again where that is safe.
    name = "handoff" if step.company.takes_turns else f"handoff-{uuid.uuid4().hex[:12]}"
    return _carried(kept, "handoff", name, step.handoff == "write", placement)


def exchange_carried(
    kept: Path | None, step: Step, placement: Placement
) -> contextlib.AbstractAsyncContextManager[Delivery]:
    """Do the same with the tensors and random states that one side gives the other in a trial."""
    return _carried(kept, "exchange", f"exchange-{uuid.uuid4().hex[:12]}", bool(step.gives), placement)


@contextlib.asynccontextmanager
async def _carried(
    kept: Path | None, purpose: str, name: str, is_written: bool, placement: Placement
) -> AsyncIterator[Delivery]:
    if kept is None:
        yield Delivery(placement)
        return
    paths = await all_of([share.host.call(Host.new_handoff, name) for share in placement])
    places = list(enumerate(zip(placement, paths, strict=True)))
    folder_of: dict[NodeShare, dict[str, Any]] = {share: {purpose: path} for _, (share, path) in places}
    delivery = Delivery({share: replace(placement[share], **folder_of[share]) for share in placement})
    try:
        if not is_written:
            await all_of([_deliver(kept, number, *place) for number, place in places])
            await all_of([share.host.call(Host.watch_handoff, path) for _, (share, path) in places])
        yield delivery
        if is_written:
            folders.remove(str(kept))  # of an earlier try
            await all_of([_collect(kept / str(number), *place) for number, place in places])
    finally:
        with contextlib.suppress(InfraError):
            removals = [share.host.call(Host.remove_handoff, path) for _, (share, path) in places]
            delivery.was_read = any(await all_of(removals))


def is_empty(kept: Path) -> bool:
    return not any(not path.is_dir() for path in kept.rglob("*"))


async def _collect(target: Path, share: NodeShare, path: str) -> None:
    try:
        target.mkdir(parents=True)
        async for batch in pieces.fetch(share.host, path, await share.host.call(Host.list_folder, path)):
            await asyncio.to_thread(pieces.write, str(target), batch)
    except OSError as error:
        raise RunFolderError(f"cannot keep the checkpoint in {target}: {error.strerror}") from error


async def _deliver(kept: Path, number: int, share: NodeShare, path: str) -> None:
    """Send a node the files of all, as from a shared disk. Of two with one name, it gets its own."""
    sent: set[str] = set()
    try:
        for source in sorted(kept.iterdir(), key=lambda each: (each.name != str(number), int(each.name))):
            listing: list[Piece] = [piece for piece in pieces.listing(str(source)) if piece.name not in sent]
            sent |= {piece.name for piece in listing}
            for batch in pieces.batches(listing):
                await share.host.call(
                    Host.write_pieces, path, await asyncio.to_thread(pieces.read, str(source), batch)
                )
    except OSError as error:
        raise InfraError(f"cannot read the checkpoint in {kept}: {error.strerror}") from error
