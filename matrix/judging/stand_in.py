"""What a run on the CPU, standing in for a GPU, is evidence of: the documented error, and nothing else."""

import re

from matrix.core.observation import Failure, Observation
from matrix.judging.applicability import lacks_a_gpu
from matrix.judging.matching import Match
from matrix.store.results import Cause

SEEN = "seen on a stand-in, with the CPU and gloo in place of CUDA and NCCL"
CLEAN = "it ran to its end on a stand-in, which shows nothing about CUDA and NCCL"
_GLOO = re.compile(r"gloo", re.I)
_DEVICES = re.compile(r"\b(cpu|cuda|gpu|nccl)", re.I)


def counts(match: Match, seen: Observation) -> bool:
    """Whether a match is evidence, which it is not if the stand-in may be why it matched."""
    signature, evidence = match.signature, match.evidence
    gloo_is_ours = any(group.backend != "gloo" for group in seen.groups)
    if not isinstance(evidence, Failure):
        # gloo blocks in calls from which NCCL returns at once.
        return not (gloo_is_ours and signature.describes_a_hang and not signature.stack)
    said = "\n".join([evidence.message, *(link.message for link in evidence.chain)])
    if lacks_a_gpu(evidence) or (gloo_is_ours and _GLOO.search(said)):
        return False
    return bool(signature.message or signature.pattern) or not _DEVICES.search(said)


def doubt_about(cause: Cause | None, has_a_signature: bool) -> str:
    """The reason for `untested`."""
    if cause is None:
        return CLEAN
    said = cause.summary().rstrip(".")
    advice = "" if has_a_signature else ". If that is the reported error, name it with --error"
    return f"it failed on a stand-in, which may itself be why: {said}{advice}"
