"""The codes of notes and reasons. Programs, ours included, go by these and never by the words."""

from typing import Literal

NoteCode = Literal[
    "caught-error",
    "cut-short",
    "failed-in-company",
    "gloo-cuda",
    "left-behind",
    "left-out",
    "mishap",
    "no-evidence",
    "no-training",
    "not-alone",
    "other",
    "other-python",
    "own-port",
    "run-once",
    "shared-gpu",
    "stand-in",
    "survived",
    "tried-again",
    "working-folder",
]
Notes = dict[str, NoteCode]  # by their text, so that each is told once

# Why a cell is untested.
ReasonCode = Literal[
    "no-gpu",
    "too-few-slots",
    "no-build",
    "not-reached",
    "not-needed",
    "no-evidence",
    "shared-gpu",
    "skipped",
    "unfit",
]
