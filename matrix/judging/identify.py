"""Which catalogue entries a pasted log matches. Pure."""

import re
from dataclasses import dataclass

from matrix.judging.echoes import PEER_IS_GONE
from matrix.judging.matching import text_matches, without_source_lines
from matrix.spec.scenario import Scenario
from matrix.spec.signature import Signature

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_TIME = r"\[?(?:\d{4}-\d\d-\d\d[T ]|[IWEF]\d{4} )?\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?\]?"
# torch's, torchrun's, Slurm's, Open MPI's, Ray's, and a host name's or a container's.
_SPEAKER = r"\[(?:rank|default) ?\d+\]:?|\d+:|\[\d+,\d+\]<std\w+>:|\([^()]*pid=\d+[^()]*\)|[\w.-]*\d[\w.-]*(?::| +\|)"
_PREFIX = re.compile(rf"\s*(?:{_TIME}|(?P<speaker>{_SPEAKER}))(?: |$|(?<=[:\]]))")
_WARNING = re.compile(r"\b\w*Warning: ")
_SIGNS_OF_A_HANG = re.compile(
    r"most recent call first|Thread \S+ \((idle|active)|Main thread \(most recent|Timed out|Watchdog caught"
    r"|\bhung\b|KeyboardInterrupt"
)
_LONGEST_LINE = 5000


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
    streams = _streams(log)
    messages = [without_source_lines(stream) for stream in streams]
    stacks = streams if _SIGNS_OF_A_HANG.search(log) else []
    best: dict[str, Identified] = {}
    for scenario in scenarios:
        for signature in scenario.definition.error:
            if found := _match(scenario, signature, messages, stacks):
                family = scenario.name.partition("/")[0]
                if family not in best or found.score > best[family].score:
                    best[family] = found
    return sorted(best.values(), key=lambda found: (-found.score, found.scenario.name))


def _match(scenario: Scenario, signature: Signature, messages: list[str], stacks: list[str]) -> Identified | None:
    if signature.describes_a_hang:
        in_a_stack = signature.stack and any(signature.stack in stack for stack in stacks)
        return Identified(scenario, f"a stack with {signature.stack}", 1) if in_a_stack else None
    words = signature.message or signature.pattern or signature.output
    if not words or PEER_IS_GONE.search(words):
        return None
    for text in messages:
        if text_matches(signature, [text]) and (signature.output or "") in text:
            name = (signature.exception or signature.signal or "").rpartition(".")[2]
            # The longer the text, the less likely it is there by chance.
            return Identified(scenario, words, len(words) + 100 * bool(name and name in text))
    return None
