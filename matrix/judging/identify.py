"""Which catalogue entries a pasted log matches. Pure."""

import itertools
import re
from dataclasses import dataclass

from matrix.judging.echoes import PEER_IS_GONE
from matrix.judging.matching import text_matches, without_source_lines
from matrix.spec.scenario import Scenario
from matrix.spec.signature import Signature

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_TIME = r"\[?(?:\d{4}-\d\d-\d\d[T ]|[IWEF]\d{4} )?\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?\]?"
# torch's, torchrun's, Slurm's, Open MPI's, Ray's, and a host name's or a container's.
_SPEAKER = (
    r"\[(?:rank|default) ?\d+\]:?|\d+:|\[\d+,\d+\]<std\w+>:"
    r"|\([^()]*pid=\d+[^()]*\)|[\w.-]*\d[\w.-]*(?::| +\|)"
)
_PREFIX = re.compile(rf"\s*(?:{_TIME}|(?P<speaker>{_SPEAKER}))(?: |$|(?<=[:\]]))")
_WARNING = re.compile(r"\b\w*Warning: ")
_SIGNS_OF_A_HANG = re.compile(
    r"most recent call first|Thread \S+ \((idle|active)|Main thread \(most recent|Timed out|Watchdog caught"
    r"|\bhung\b|KeyboardInterrupt"
)
_LONGEST_LINE = 5000
_TELLING_LENGTH = 30


@dataclass(frozen=True)
class Identified:
    scenario: Scenario
    evidence: str
    score: int


def _streams(log: str) -> list[str]:
    """Each rank's lines together again, without their prefixes."""
    streams: dict[tuple[str, ...], list[str]] = {}
    for whole_line in _COLOUR.sub("", log).splitlines():
        line, speakers = whole_line[:_LONGEST_LINE], []
        while (prefix := _PREFIX.match(line)) and prefix.end():
            speakers.append(prefix["speaker"] or "")
            line = line[prefix.end() :]
        if not _WARNING.search(line):
            streams.setdefault(tuple(filter(None, speakers)), []).append(line)
    return ["\n".join(lines) for lines in streams.values()]


def identify(log: str, scenarios: list[Scenario]) -> list[Identified]:
    streams = [(stream, without_source_lines(stream)) for stream in _streams(log)]
    hung = bool(_SIGNS_OF_A_HANG.search(log))
    best: dict[str, Identified] = {}
    for scenario in scenarios:
        family = scenario.name.family
        for signature, (whole, said) in itertools.product(scenario.definition.error, streams):
            found = _match(scenario, signature, said, hung) if (signature.stack or "") in whole else None
            if found and (family not in best or found.score > best[family].score):
                best[family] = found
    return sorted(best.values(), key=lambda found: (-found.score, found.scenario.name))


def _match(scenario: Scenario, signature: Signature, said: str, hung: bool) -> Identified | None:
    if signature.describes_a_hang:
        return (
            Identified(scenario, f"a stack with {signature.stack}", 1) if hung and signature.stack else None
        )
    words = signature.message or signature.pattern or signature.output
    if not words or PEER_IS_GONE.search(words):
        return None
    if not text_matches(signature, [said]) or (signature.output or "") not in said:
        return None
    name = (signature.exception or signature.signal or "").rpartition(".")[2]
    # A log often shows a subclass or a wrapper, so a long text may do without the class.
    if signature.exception and name not in said and len(words) < _TELLING_LENGTH:
        return None
    return Identified(scenario, words, len(words) + 100 * bool(name and name in said))
