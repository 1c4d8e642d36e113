"""The graph breaks and recompilations that torch.compile has noted by itself."""

from __future__ import annotations

import re
import sys
from collections import Counter
from typing import Any, Iterator

from .timeline import OwnFiles

GRAPH_BREAK, RECOMPILATION = "graph break", "recompilation"
_LONGEST_REASON = 2000


def setbacks(files: OwnFiles) -> Iterator[dict[str, Any]]:
    """Each has the user's line or else just its function, since a library's lines move."""
    notes = sys.modules.get("torch._dynamo.utils")
    for each in getattr(notes, "graph_break_reasons", ()):
        lines = (files.at(frame.filename, frame.lineno) for frame in reversed(each.user_stack))
        function = each.user_stack[-1].name if each.user_stack else ""
        yield _setback(GRAPH_BREAK, next(filter(None, lines), None), function, 1, each.reason)
    compiled = getattr(getattr(notes, "orig_code_map", None), "values", {})
    for code, count in Counter(compiled.values()).items():
        if count > 1:
            reasons = getattr(notes, "guard_failures", {}).get(code) or [""]
            at = files.at(code.co_filename, code.co_firstlineno)
            yield _setback(RECOMPILATION, at, code.co_name, count - 1, reasons[-1])


def _setback(kind: str, at: str | None, function: str, count: int, reason: object) -> dict[str, Any]:
    opening = re.sub(r"\s+Explanation:", ":", str(reason).strip()).partition("\n")[0]
    # A guard comes with the number of its graph and a comment. It is whole or absent, for a secret's sake.
    words = re.sub(r"^\d+/\d+: |\s+# .*", "", opening) if len(opening) <= _LONGEST_REASON else ""
    return {"kind": kind, "at": at, "function": function, "count": count, "reason": words}
