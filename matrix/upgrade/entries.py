"""Whether an entry of the catalogue holds for the release that a cell ran on."""

from typing import TYPE_CHECKING

from matrix.core.place import NCCL_SHARED, STAND_IN
from matrix.judging.endings import release_under
from matrix.spec.conditions import release_of
from matrix.store.results import CellResult

if TYPE_CHECKING:
    from matrix.spec.scenario import Definition


def affects(entry: "Definition", cell: CellResult) -> bool:
    """A deliberate change holds from its release on. A bug holds where it is claimed."""
    kinds = {STAND_IN: {"gloo"}, NCCL_SHARED: {NCCL_SHARED, "nccl"}}.get(cell.backend, {cell.backend})
    if entry.changed_in:
        release, since = release_of(cell.torch_version or ""), release_of(entry.changed_in)
        is_its_backend = not kinds.isdisjoint(entry.requires.backends or kinds)
        return bool(release and since and release >= since) and is_its_backend
    release = release_under(cell)
    # Claims are measured at a few sizes, and what needs a peer is taken to show with any number of them.
    sizes = (cell.world_size, min(cell.world_size, 2))
    return release is not None and any(
        (claim.torch is None or claim.torch.holds(release))
        and (claim.backends is None or not kinds.isdisjoint(claim.backends))
        and (claim.world_size is None or any(map(claim.world_size.holds, sizes)))
        for claim in entry.affects or ()
    )
