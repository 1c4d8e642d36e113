"""Fill in the codes that a run lacks if its release wrote only words. Nothing else reads our own English."""

from typing import Any

from matrix.core.codes import NoteCode, ReasonCode
from matrix.spec.handoff import WRITER
from matrix.spec.numbers import ERRORS, PEAK_MEMORY, SECONDS, WORK

NO_GROUP_NOTE = "the script never called init_process_group, so the backend played no part"
_NOTES: dict[str, NoteCode] = {
    NO_GROUP_NOTE: "no-evidence",
    "the script wrote into its working folder": "left-behind",
    "the job's copy lacks what": "left-out",
    "this may come from Python": "other-python",
    "a process survived SIGKILL": "survived",
    "after other checks in one group": "not-alone",
    "its ranks shared a GPU": "shared-gpu",
}
_REASONS: dict[str, ReasonCode] = {"skipped: ": "skipped", "needs a GPU, and there is none": "no-gpu"}
_QUESTIONS = {WORK: "work", ERRORS: "work", SECONDS: "time_and_memory", PEAK_MEMORY: "time_and_memory"}


def code_of_note(note: str) -> NoteCode:
    return next((code for start, code in _NOTES.items() if note.startswith(start)), "other")


def code_of_reason(reason: str) -> ReasonCode | None:
    return next((code for start, code in _REASONS.items() if reason.startswith(start)), None)


def with_its_question(change: Any) -> Any:
    if not isinstance(change, dict) or "question" in change:
        return change
    if metric := change.get("metric"):
        return change | {"question": _QUESTIONS.get(str(metric), "metrics")}
    return change | {"question": "checkpoints" if WRITER in (change.get("params") or ()) else "verdicts"}
