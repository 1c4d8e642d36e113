"""The sign of each verdict on the page, and what it means to someone who is new."""

from typing import NamedTuple

from matrix.core.verdicts import Verdict


class Mark(NamedTuple):
    sign: str  # so that no verdict rests on colour
    meaning: str


# The gravest first: a folded row shows the earliest here that it holds.
MARKS = {
    Verdict.OTHER_FAILURE: Mark("?", "an undocumented failure"),
    Verdict.INFRA_ERROR: Mark("⚠", "this tool failed, not torch"),
    Verdict.REPRODUCED: Mark("✕", "a known bug shows"),
    Verdict.FLAKY: Mark("≈", "its attempts disagree"),
    Verdict.UNSUPPORTED: Mark("⊘", "torch refuses cleanly"),
    Verdict.PASSED: Mark("✓", "it ran to its end"),
    Verdict.UNTESTED: Mark("○", "it could not run here"),
    Verdict.NOT_APPLICABLE: Mark("–", "the scenario rules it out"),
}
