"""Whether a signature describes what was observed."""

import re
from collections import Counter
from dataclasses import dataclass

from matrix.core.observation import Failure, Observation, StopReason, Waiting
from matrix.diagnosis.peer_errors import first_cause
from matrix.spec.signature import Signature

_FRAME = re.compile(r'(\s*)File ".*", line \d+')
_CLASS_IN_TRACEBACK = re.compile(r"^([A-Za-z_][\w.]*): ", re.M)


@dataclass(frozen=True)
class Match:
    signature: Signature
    evidence: Failure | Waiting | int  # an int is the rank that printed the output


def without_source_lines(message: str) -> str:
    """Drop the code that a traceback within the message quotes, since that is not what happened."""
    kept, frame_indent = [], None
    for line in message.split("\n"):
        if frame := _FRAME.match(line):
            frame_indent = len(frame[1])
        elif frame_indent is not None and len(line) - len(line.lstrip()) > frame_indent:
            continue
        else:
            frame_indent = None
        kept.append(line)
    return "\n".join(kept)


def _squeeze(text: str) -> str:
    return " ".join(text.split())


def text_matches(signature: Signature, texts: list[str]) -> bool:
    """Runs of white space count as one, since pasted messages are often wrapped anew."""
    message, pattern = signature.message, signature.pattern
    return (not message or any(_squeeze(message) in _squeeze(text) for text in texts)) and (
        not pattern or any(re.search(pattern, text) for text in texts)
    )


def is_class(wanted: str, qualified: str) -> bool:
    """By its last name, since classes move between modules from one release to the next."""
    return re.split(r"\.|::", wanted)[-1] == re.split(r"\.|::", qualified)[-1]


def describes(signature: Signature, failure: Failure) -> bool:
    texts = [
        without_source_lines(text) for text in (failure.message, *(link.message for link in failure.chain))
    ]
    classes = [name for link in failure.chain for name in link.classes]
    # A cause that was raised in another process survives only as the text of its traceback.
    classes += [name for text in texts if "Traceback (" in text for name in _CLASS_IN_TRACEBACK.findall(text)]
    return (
        signature.rank in (None, failure.rank)
        and signature.signal in (None, failure.signal)
        and (not signature.exception or any(is_class(signature.exception, name) for name in classes))
        and (not signature.stack or signature.stack in (failure.traceback or ""))
        and text_matches(signature, texts)
    )


def find_match(
    signatures: tuple[Signature, ...], seen: Observation, candidates: list[Failure]
) -> Match | None:
    for signature in signatures:
        evidence = _evidence(signature, seen, candidates)
        if evidence is not None:
            return Match(signature, evidence)
    return None


def _evidence(
    signature: Signature, seen: Observation, candidates: list[Failure]
) -> Failure | Waiting | int | None:
    printers = [rank.rank for rank in seen.ranks if signature.output in rank.printed]
    if signature.output and not printers:
        return None
    if signature.describes_a_failure:
        described = [failure for failure in candidates if describes(signature, failure)]
        return first_cause(described) if described else None
    if signature.describes_a_hang:
        stuck = [
            waiting
            for waiting in seen.waiting
            if signature.rank in (None, waiting.rank) and (signature.stack or "") in waiting.stack
        ]
        return odd_one_out(stuck) if stuck and seen.ending is StopReason.HANG else None
    # The ranks of a script that starts its own share one output.
    return next((rank for rank in printers if signature.rank in (None, rank) or len(seen.ranks) == 1), None)


def odd_one_out(waiting: list[Waiting]) -> Waiting:
    """The likeliest culprit of a hang: one outside torch, or one that is where the fewest are."""
    crowd = Counter(each.place for each in waiting)
    return min(
        waiting,
        key=lambda w: (w.phase == "teardown", w.in_torch, crowd[w.place], "barrier" in w.place, w.rank),
    )
