"""What a run on the CPU, standing in for a GPU, is evidence of.

Of a bug: its documented error, and nothing else. Of a user's job: also a pass, and a failure of its logic.
"""

import re

from matrix.core.observation import Failure, Observation
from matrix.judging.applicability import lacks_a_gpu
from matrix.judging.matching import Match
from matrix.store.results import Cause

SEEN = "seen on a stand-in, with the CPU and gloo in place of CUDA and NCCL"
CLEAN = "it ran to its end on a stand-in, which shows nothing about CUDA and NCCL"
_GLOO = re.compile(r"gloo", re.I)
_DEVICES = re.compile(r"\b(cpu|cuda|gpu|nccl)", re.I)
_DEVICE_WORDS = re.compile(
    r"cpu|cuda|gpu|nccl|gloo|device|stream|triton|accelerator|mkl|onednn|dnnl|not implemented for|allocate",
    re.I,
)
_DEVICE_CODE = re.compile(r"/torch/(cuda|cpu|accelerator|amp|_inductor)/|/distributed_c10d\.py|/stand_in/")
_LAST_FRAME = re.compile(r'.*^  File "([^"\n]*)"[^\n]*(\n    [^\n]*)?', re.S | re.M)


def names_a_device(text: str) -> bool:
    return bool(_DEVICE_WORDS.search(text))


def may_have_caused(cause: Cause) -> bool:
    """Only an exception can be cleared of that: gloo blocks and aborts where NCCL does not."""
    frame = _LAST_FRAME.match(cause.traceback or "")
    if cause.kind != "exception" or frame is None:
        return True
    said = [cause.message or "", *(link.message for link in cause.chain), frame[2] or ""]
    return bool(_DEVICE_CODE.search(frame[1])) or any(map(names_a_device, said))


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


def doubt_about(cause: Cause | None, has_a_signature: bool, is_the_users: bool) -> str | None:
    """The reason for `untested`, if there is one."""
    if is_the_users and not has_a_signature and not (cause and may_have_caused(cause)):
        return None
    if cause is None:
        return CLEAN
    said = cause.summary().rstrip(".")
    advice = "" if has_a_signature else ". If that is the reported error, name it with --error"
    return f"it failed on a stand-in, which may itself be why: {said}{advice}"
