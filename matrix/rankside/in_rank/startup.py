"""Whether a rank on a GPU may be creating its CUDA context or an NCCL communicator.

Either happens silently inside whichever call first needs it. So the first stay at any place counts as
start-up, unless the rank's groups are all known to be past their first collective.
"""

from __future__ import annotations

import re
import sys
import time

from .release import torch_release
from .threads import WorkingThread

# Each pair of ranks gets a communicator of its own at its first message, and a new group may get one at once.
_CONNECTS = re.compile(r"i?(send|recv)|batch_isend_irecv|init_process_group|(new|split)_group")
# Asking a group lets go of the GIL, which is harmless only while the script stands still.
_LONG_STAY_SECONDS = 2.0


class Startup:
    def __init__(self) -> None:
        self._place: int | None = None
        self._since = 0.0
        self._settled: set[int | None] = set()

    def may_be_under_way(self, thread: WorkingThread) -> bool:
        place = hash(tuple((f.f_code.co_filename, f.f_code.co_name, f.f_lasti) for f in thread.stack))
        if place != self._place:
            self._settled.add(self._place)
            self._place, self._since = place, time.monotonic()
        if place in self._settled:
            return False
        if time.monotonic() - self._since < _LONG_STAY_SECONDS:
            return True
        return (
            any(_CONNECTS.fullmatch(frame.f_code.co_name) for frame in thread.stack) or not _groups_are_up()
        )


def collectives_begun() -> list[int]:
    """Count them for each group of this process; 0 where it cannot say."""
    counts = []
    for group in list(getattr(sys.modules.get("torch.distributed.distributed_c10d"), "_pg_map", ())):
        try:
            counts.append(group._get_sequence_number_for_group())
        except (AttributeError, RuntimeError):
            counts.append(0)
    return counts


def _groups_are_up() -> bool:
    counts_from_zero = torch_release() >= (2, 1)
    begun = collectives_begun()
    return counts_from_zero and bool(begun) and min(begun) > 1
