"""What a decision lacks where ranks shared one GPU."""

from collections import Counter
from collections.abc import Iterator

from matrix.core.place import NCCL_SHARED
from matrix.core.text import counted
from matrix.judging.shared_gpu import TRANSPORTS_UNTESTED
from matrix.judging.stand_in import names_a_device
from matrix.spec.numbers import ERRORS, SECONDS
from matrix.store.decisions import Change
from matrix.store.results import CellResult
from matrix.upgrade.pairs import Pair
from matrix.upgrade.stand_in import in_doubt


def marked(change: Change, pair: Pair) -> Change:
    if change.backend != NCCL_SHARED or change.effect == "go" or "shared-gpu" not in pair.new.note_codes:
        return change
    if change.metric == SECONDS:
        return in_doubt(change, "Its ranks took turns on one GPU, so that says little of a GPU for each")
    if change.metric == ERRORS and names_a_device(change.detail or ""):
        return in_doubt(change, "Its ranks shared a GPU, which may itself be why")
    return change


def not_covered(compared: list[CellResult], doubted: list[CellResult]) -> Iterator[str]:
    """`doubted`: the catalogue's cells whose failure sharing may have caused."""
    on_own_gpus = any(cell.backend == "nccl" and cell.world_size > 1 for cell in compared)
    if any(cell.backend == NCCL_SHARED for cell in compared) and not on_own_gpus:
        yield f"NCCL over {TRANSPORTS_UNTESTED} ({NCCL_SHARED} uses sockets)"
    places = dict.fromkeys(cell.place.without("torch") for cell in doubted)
    for name, count in Counter(place.scenario for place in places).items():
        yield f"{counted(count, 'cell')} of {name} that may have failed only because ranks shared a GPU"
