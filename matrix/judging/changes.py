"""Two verdicts to a change. docs/qualify.md has the table that this follows row by row."""

import re

from matrix.store.decisions import ChangeKind, Decision
from matrix.store.results import CellResult
from matrix.verdicts import Verdict

_UNKNOWN = (Verdict.UNTESTED, Verdict.INFRA_ERROR)
_INCIDENTAL = re.compile(r"\S*/\S+|0x[0-9a-f]+|(?<![A-Za-z\d])-?\d+(\.\d+)?(e[-+]?\d+)?")


def classify(
    before: CellResult, after: CellResult, control_fails: bool = False
) -> tuple[ChangeKind | None, Decision]:
    if unknown := [cell for cell in (before, after) if cell.verdict in _UNKNOWN]:
        return (None, "go") if all(cell.optional for cell in unknown) else (ChangeKind.UNJUDGED, "incomplete")
    kind, effect = _between_verdicts(before, after, control_fails)
    return kind, "go" if before.intermittent or after.intermittent else effect


def _between_verdicts(
    before: CellResult, after: CellResult, control_fails: bool
) -> tuple[ChangeKind | None, Decision]:
    old, new = before.verdict, after.verdict
    if new is Verdict.NOT_APPLICABLE:
        return ChangeKind.DROPPED if old is Verdict.PASSED else None, "go"
    if old is Verdict.PASSED and new.fails:
        return ChangeKind.REGRESSION, "no-go"
    if old is Verdict.NOT_APPLICABLE and new.fails:
        return ChangeKind.NEW_FAILURE, "no-go" if after.quiet else "go"
    if old.fails and new.fails and after.quiet and not before.quiet:
        return ChangeKind.REGRESSION, "no-go"
    if old is Verdict.OTHER_FAILURE and new is Verdict.OTHER_FAILURE:
        return ChangeKind.UNJUDGED, "incomplete"
    if old.fails and new.fails and _manner(before) != _manner(after):
        return ChangeKind.CHANGED_FAILURE, "go"
    if old.fails and new is Verdict.PASSED:
        return ChangeKind.UNJUDGED if control_fails else ChangeKind.FIX, "go"
    return None, "go"


def _manner(cell: CellResult) -> tuple[object, ...]:
    """How it fails, without the ports, paths and numbers that differ from run to run."""
    cause = cell.cause
    if cause is None:
        return (cell.verdict,)
    first_line = (cause.message or "").strip().partition("\n")[0]
    message = (
        "" if cause.kind in ("hang", "timeout") else re.sub(r"#(, #)+", "#", _INCIDENTAL.sub("#", first_line))
    )
    return cell.verdict, cause.kind, cause.exception, cause.signal, cause.phase, message
