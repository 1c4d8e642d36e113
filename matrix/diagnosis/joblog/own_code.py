"""Telling the user's files from those of libraries, by their paths."""

import re
from collections.abc import Sequence

from matrix.core.observation import Mishap
from matrix.core.tracebacks import Frame, stack_of, unwrapped

LIBRARY = re.compile(r"^<|-packages/|/lib(64)?/python\d")


def is_torchs(frame: Frame) -> bool:
    """Whether it is torch's, which may be a checkout. The project's own files have relative paths."""
    if "-packages/" in frame.file:
        return "-packages/torch/" in frame.file
    return frame.file.startswith("/") and "/torch/" in frame.file


def own_frame(stack: Sequence[Frame]) -> Frame | None:
    """Return the innermost frame that is not a library's."""
    return next(
        (each for each in reversed(stack) if not (LIBRARY.search(each.file) or is_torchs(each))), None
    )


def own_line(mishap: Mishap) -> str | None:
    """Return the user's line at which it began, as `train.py:7`."""
    frame = own_frame(stack_of(unwrapped(mishap.exception or "", mishap.message, mishap.traceback)))
    return frame.place if frame else None
