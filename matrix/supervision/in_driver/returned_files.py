"""Bring the files that a step's probes wrote from its nodes."""

import stat
from collections import Counter

from matrix.core import limits
from matrix.core.observation import ReturnedFiles
from matrix.supervision import pieces
from matrix.supervision.in_driver.share import NodeShare
from matrix.supervision.in_slot.slot import Slot
from matrix.supervision.orders import Workspace


async def fetch_files(workspaces: dict[NodeShare, Workspace]) -> ReturnedFiles:
    """Fetch plain files, and no links. Each node has an even share of the limits."""
    contents: dict[str, bytearray] = {}
    left_out = 0
    for number, (share, workspace) in enumerate(workspaces.items()):
        listing = await share.slots[0].call(Slot.list_folder, workspace.probes)
        sizes = Counter[str]()
        for piece in listing:
            if stat.S_ISREG(piece.mode):
                sizes[piece.name] += piece.size
        kept = _smallest(sizes, len(workspaces))
        left_out += len(sizes) - len(kept)
        wanted = (piece for piece in listing if piece.name in kept)
        async for batch in pieces.fetch(share.slots[0], workspace.probes, wanted):
            for piece in batch:
                probe, _, name = piece.name.partition("/")
                contents.setdefault(f"{probe}/node{number}/{name}", bytearray()).extend(piece.content)
    return ReturnedFiles(contents, left_out)


def _smallest(sizes: Counter[str], nodes: int) -> set[str]:
    """Choose as many whole files as fit, so that one huge file cannot crowd out the rest."""
    kept, room = set(), limits.RETURNED_BYTES // nodes
    for name in sorted(sizes, key=sizes.__getitem__)[: limits.RETURNED_FILES // nodes]:
        if (room := room - sizes[name]) >= 0:
            kept.add(name)
    return kept
