"""An answer in a few words, for its row among several targets."""

import re
import textwrap

from matrix.core.place import ScenarioName
from matrix.core.text import counted, some_of
from matrix.environments.releases import minor_of
from matrix.store.decisions import PYTHON, Change, Qualification
from matrix.upgrade.sides import Side

_LONGEST_REASON = 120
_RANK = re.compile(r"\brank \d+: ")


def in_brief(answer: Qualification, after: Side) -> str:
    remarks = [] if answer.decision == "go" else [_what_blocks(answer, after)]
    if waived := sum(change.waived for change in answer.changes):
        remarks.append(f"{counted(waived, 'change')} waived")
    for each in (each for each in answer.packages if each.name == PYTHON and each.from_ and each.to):
        if (was := minor_of(str(each.from_))) != (now := minor_of(str(each.to))):
            remarks.append(f"Python moves too, from {was} to {now}")
    return "; ".join(dict.fromkeys(remarks))


def _what_blocks(answer: Qualification, after: Side) -> str:
    deciding = [change for change in answer.changes if change.effect == answer.decision]
    if not deciding:
        return "nothing ran on both sides"
    deciding.sort(key=lambda change: (after.run.about(change.scenario).built_in, bool(change.metric)))
    first, *others = dict.fromkeys(ScenarioName(change.scenario).family for change in deciding)
    also = f"; also {some_of(others, 1)}" if others else ""
    return f"{first}: {_reason(deciding[0], answer)}{also}"


def _reason(change: Change, answer: Qualification) -> str:
    cause = None if change.cause is None else answer.causes[change.cause]
    if change.metric and change.step is not None and change.effect == "no-go":
        text = f"{change.metric} differs from step {change.step}"
        text += f", by {cause.call}" if cause and cause.call else ""
    else:
        text = _RANK.sub("", change.detail or change.before_and_now).partition(". ")[0].rstrip(".")
    text = textwrap.shorten(text, _LONGEST_REASON, placeholder=" ...")
    return f"{text} ({cause.at})" if cause and cause.at else text
