"""The kinds of error that are not verdicts, and the exit codes."""

from collections.abc import Iterable
from difflib import get_close_matches
from enum import IntEnum
from typing import Literal

Axis = Literal["backend", "world_size", "nodes"]


class ExitCode(IntEnum):
    OK = 0
    SURPRISE = 1
    BAD_INPUT = 2
    INCOMPLETE = 3
    INTERRUPTED = 130


class InputError(Exception):
    """The user must change something. The message names the file, the place and the cause."""


class InfraError(Exception):
    """Our side failed. It says nothing about PyTorch."""


class BuildError(InfraError):
    """An environment could not be built."""


class Conflict(InfraError):
    """No versions of a job's packages go with each other and with the torch under test."""


class TransientError(InfraError):
    """A fault of ours that another try may not meet: a lost actor, or a lost node."""


class Untestable(Exception):
    """This machine cannot run the cell. `axis`: the one whose value asks too much, if any does."""

    def __init__(self, reason: str, axis: Axis | None = None) -> None:
        super().__init__(reason)
        self.axis = axis


class RunFolderError(Exception):
    """The run folder cannot be written, so the run cannot go on."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    close = get_close_matches(word.lower(), list(choices), n=1)
    return f"; did you mean '{close[0]}'?" if close else ""
