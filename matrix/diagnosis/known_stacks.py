"""Through which of torch's functions each catalogue entry's error was seen to come."""

import json
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from matrix.diagnosis.joblog.incident import Incident

FILE = Path(__file__).with_suffix(".json")
_IN_TORCH = re.compile(r"(?:^|.*/)torch/(.*)\.py")
# What says which feature was in use. Layers and dispatch are in every stack.
_OF_A_FEATURE = re.compile(r"distributed/(?!c10d_logger|elastic|run$|launch)|nn/parallel/|utils/checkpoint")
_AUTOGRAD, BACKWARD = "autograd/__init__", "autograd:backward"
_CALL = re.compile(r"\bdist(?:ributed)?\.(\w+)\(")
_SHARE_OF_FRAMES = 0.5
Stack = frozenset[str]


def stack_of(incident: Incident) -> Stack:
    """Name its frames by file name and function, since files move between folders across releases."""
    paths = ((_IN_TORCH.fullmatch(each.file.replace("\\", "/")), each.function) for each in incident.frames)
    in_torch = [(path[1], function) for path, function in paths if path]
    if not in_torch:  # whoever pasted it may have left torch's frames out
        return frozenset(f"distributed_c10d:{name}" for name in _CALL.findall("".join(incident.trace[-2:])))
    return frozenset(
        BACKWARD if path == _AUTOGRAD else f"{path.rpartition('/')[2].lstrip('_')}:{function}"
        for path, function in in_torch
        if path == _AUTOGRAD or _OF_A_FEATURE.match(path)
    )


@dataclass(frozen=True)
class Likeness:
    """Of a log's stack to those of one entry."""

    share: float  # of the frames that they have in common, at best
    agrees: bool
    may_lack_frames: bool  # the entry's error can come with nothing distributed in its stack


def likeness_of(stack: Stack, known: list[Stack], is_whole: bool) -> Likeness:
    """Compare stacks. An error of the backward pass is never a forward call's, however alike the rest."""
    same_pass = [
        each - {BACKWARD} for each in known if (BACKWARD in each) == (BACKWARD in stack) or not is_whole
    ]
    telling = [each for each in same_pass if each]
    return Likeness(
        max((len(each & stack) / len(each | stack) for each in telling), default=0.0),
        any(len(each & stack) >= _SHARE_OF_FRAMES * len(each) for each in telling),
        len(telling) < len(same_pass),
    )


@cache
def known_stacks() -> dict[str, list[Stack]]:
    return {
        name: [frozenset(each.split()) for each in stacks]
        for name, stacks in json.loads(FILE.read_text()).items()
    }
