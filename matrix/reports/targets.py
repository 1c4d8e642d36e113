"""A row for each of several targets, and the one to choose."""

import re
import shlex

from matrix.reports.listing import Listing
from matrix.store.decisions import Qualification
from matrix.store.targets import Target


def listing(qualification: Qualification) -> Listing | None:
    if not (targets := qualification.targets):
        return None
    chosen, is_go = qualification.to, qualification.decision == "go"

    def in_words(each: Target) -> str:
        return "; ".join(filter(None, ["recommended" if is_go and each.to == chosen else "", each.why]))

    example = next(each.to for each in reversed(targets) if each.to != chosen)
    advice = (
        f"Take {chosen}, the newest that is go. The rest of this answer is about it."
        if is_go
        else f"None of them is go. The rest of this answer is about the newest, {chosen}."
    )
    return Listing(
        "Targets",
        ["target", "decision", "why"],
        [[each.to, each.decision, in_words(each)] for each in targets],
        [advice, f"For another's whole answer: matrix report RUN --to {_as_typed(example)}"],
    )


def _as_typed(name: str) -> str:
    """Without the version that follows a label."""
    return shlex.quote(re.sub(r" \(\d[^ ]*\)$", "", name))
