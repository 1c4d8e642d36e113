"""What a run whose ranks shared one GPU is evidence of: all but the failures that sharing may have caused."""

import re

from matrix.core.observation import Observation
from matrix.core.verdicts import Verdict
from matrix.judging.stand_in import may_have_caused
from matrix.rankside.in_rank import patches
from matrix.store.results import Cause

TRANSPORTS_UNTESTED = "NVLink, PCIe peer-to-peer, shared memory and InfiniBand"
_TOO_FEW_GPUS = re.compile(
    r"invalid device ordinal|Duplicate GPU detected|busy or unavailable"
    r"|(CUDA|HIP|Cuda failure).{0,12}out of memory|_ALLOC_FAILED"
)
_OF_A_FILE = re.compile(r"\[Errno |\bfile\b|Ran out of input|pickle data", re.I)


def note_on(seen: Observation) -> str:
    words = "its ranks shared a GPU"
    if patches.NODE_PER_RANK in seen.patches:
        words += ", each with LOCAL_RANK 0, as if each had a node of its own"
    if patches.NCCL_HOST_PER_RANK in seen.patches:
        words += f". NCCL used sockets, so {TRANSPORTS_UNTESTED} stayed untested"
    return words


def doubt_about(
    cause: Cause | None, verdict: Verdict, seen: Observation, backend: str, world_size: int
) -> str | None:
    """The reason for `untested`, if there is one."""
    gpus = {(rank.node, gpu) for rank in seen.ranks for gpu in rank.gpus}
    if cause is None or not 0 < len(gpus) < world_size:
        return None
    why = _how_sharing_explains(cause, verdict is not Verdict.OTHER_FAILURE, seen, backend)
    return f"its ranks shared a GPU, and {why}: {cause.summary().rstrip('.')}" if why else None


def _how_sharing_explains(cause: Cause, is_documented: bool, seen: Observation, backend: str) -> str | None:
    failures = [each for each in seen.failures if not each.incidental]  # any rank's may have felled the rest
    links = (link for each in failures for link in each.chain)
    said = "\n".join([*(each.message for each in failures), *(link.message for link in links)])
    if _TOO_FEW_GPUS.search(said):
        return "it may have failed only for too few GPUs"
    if not is_documented and patches.NODE_PER_RANK in seen.patches and _OF_A_FILE.search(said):
        return "with LOCAL_RANK 0 on each, they may have raced for a file"
    # gloo is made for this and NCCL is not, so there a failure counts only if its own words clear sharing.
    is_quoted = is_documented and cause.kind in ("exception", "output")
    if backend == "nccl" and not is_quoted and may_have_caused(cause):
        return "that may itself be why it failed"
    return None
