"""Which ranks were in which collective when they stopped waiting."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from matrix.core.text import counted, ranks_in_words, some_of
from matrix.diagnosis.joblog.incident import Incident

_WORK = re.compile(r"WorkNCCL\((?:SeqNum=(\d{1,18}), ?)?OpType=(\w+)(?:, ?NumelIn=(\d{1,18}))?")
_COLLECTIVE = re.compile(
    r"(all_(reduce|gather|to_all)|broadcast|reduce|gather|scatter|(monitored_)?barrier)\w*"
)
# In the others, the ranks may rightly differ in what they call or in how much they send.
_SAME_SIZE = re.compile(r"ALLREDUCE|BROADCAST|REDUCE|_ALLGATHER_BASE|_REDUCE_SCATTER_BASE")
_BETWEEN_TWO = re.compile(r"SEND|RECV|COALESCED")
_MOST_SHOWN = 4


class _Collective(NamedTuple):
    name: str
    number: int | None = None  # NCCL's SeqNum
    elements: int | None = None

    def __str__(self) -> str:
        size = "" if self.elements is None else f" of {counted(self.elements, 'element')}"
        return self.name + size + ("" if self.number is None else f" at SeqNum {self.number}")


@dataclass(frozen=True)
class Standstill:
    summary: str
    is_a_mismatch: bool
    odd_rank: int | None  # the one that is behind, or that differs from most


def standstill_of(incidents: Iterable[Incident]) -> Standstill | None:
    calls: dict[int, _Collective] = {}
    for incident in incidents:
        if incident.rank is not None and (call := _call_in(incident)):
            calls.setdefault(incident.rank, call)
    if not calls:
        return None
    ranks_in: dict[_Collective, list[int]] = {}
    for rank, call in calls.items():
        ranks_in.setdefault(call, []).append(rank)
    places = [f"{ranks_in_words(ranks)} in {call}" for call, ranks in ranks_in.items()]
    rivals = {(c.number, c.name, c.elements) for c in ranks_in if not _BETWEEN_TWO.match(c.name)}
    is_a_mismatch = max(Counter(number for number, *_ in rivals).values(), default=0) > 1
    odd = min(ranks_in, key=lambda call: (0 if is_a_mismatch else call.number or 0, len(ranks_in[call])))
    return Standstill(
        some_of(places, _MOST_SHOWN), is_a_mismatch, ranks_in[odd][0] if len(places) > 1 else None
    )


def _call_in(incident: Incident) -> _Collective | None:
    if work := _WORK.search(" ".join(incident.text.split())):
        elements = int(work[3]) if work[3] and _SAME_SIZE.fullmatch(work[2]) else None
        return _Collective(work[2], int(work[1]) if work[1] else None, elements)
    in_c10d = (each.function for each in incident.frames if each.file.endswith("distributed_c10d.py"))
    return next((_Collective(name) for name in in_c10d if _COLLECTIVE.fullmatch(name)), None)
