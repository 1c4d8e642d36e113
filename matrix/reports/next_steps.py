"""What to do about an entry that stands in the upgrade's way."""

from matrix.reports import blame
from matrix.store.decisions import TORCH, Change, ChangeKind, Qualification
from matrix.store.results import ScenarioInfo

_OF_THE_CATALOGUE = "Avoid that call or choose another release. If your jobs do not use it, waive it."
_UNJUDGED = "Remove what kept the sides from being compared, and qualify again. A waiver can accept the gap."
_NO_WAY_BACK = "Keep a checkpoint that the old side wrote, for as long as you may have to go back."
_BY_QUESTION = {
    "checkpoints": "Convert the checkpoint or adapt the code that handles it, and qualify again.",
    "work": "Compare the two sides' logs to see what the job did otherwise on the target.",
    "training": "If the new numbers are acceptable, waive the change. Otherwise keep the old side.",
    "metrics": "If the new numbers are acceptable, waive the change. Otherwise keep the old side.",
    "ahead": "Mend that use or upgrade its package. If the job never gets there, waive it by its name.",
    "time_and_memory": "If that cost is acceptable, raise the limit. Otherwise keep the old side.",
}
_FAILURE = "Adapt the job to the target, or try another release."
_REMEDY = "--remedy looks for a cure."


def next_step(change: Change, about: ScenarioInfo, advice: str | None, qualification: Qualification) -> str:
    """`advice`: what is known of this very case. Only a job's first blocker mentions --remedy."""
    first = next((each for each in qualification.changes if each.effect == "no-go"), None)
    may_be_cured = change == first and not (about.built_in or qualification.remedy_search)
    return _step(change, about, advice, qualification) + (f" {_REMEDY}" if may_be_cured else "")


def _step(change: Change, about: ScenarioInfo, advice: str | None, qualification: Qualification) -> str:
    """What is to blame adds to the advice, unless that is just torch."""
    blamed = next((each for each in qualification.blame if each.scenario == change.scenario), None)
    if blamed and change.effect == "no-go" and not (advice and blamed.blamed == [TORCH]):
        return " ".join(filter(None, [advice, blame.next_step(blamed)]))
    if advice:
        return advice
    if change.effect == "incomplete":
        return _UNJUDGED
    if change.change is ChangeKind.NO_ROLLBACK:
        return _NO_WAY_BACK
    return _BY_QUESTION.get(change.question, _OF_THE_CATALOGUE if about.built_in else _FAILURE)
