"""Telling the user's files from those of libraries, by their paths."""

import re

LIBRARY = re.compile(r"^<|-packages/|/lib(64)?/python\d")
_FRAME = re.compile(r'File "([^"]*)", line (\d+)')


def own_line(traceback: str | None) -> str | None:
    """Return the innermost line that is not a library's, as `train.py:7`."""
    own = [(file, line) for file, line in _FRAME.findall(traceback or "") if not LIBRARY.search(file)]
    return f"{own[-1][0].rpartition('/')[2]}:{own[-1][1]}" if own else None
