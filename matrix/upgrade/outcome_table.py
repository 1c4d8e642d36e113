"""The one table that says what two outcomes mean for an upgrade. docs/reference.md shows it."""

from matrix.core.verdicts import Decision
from matrix.judging.outcomes import OutcomeKind
from matrix.store.decisions import ChangeKind

Ruling = tuple[ChangeKind | None, Decision]
RULINGS: dict[str, Ruling] = {
    "go": (None, "go"),
    "fix": (ChangeKind.FIX, "go"),
    "alt": (ChangeKind.CHANGED_FAILURE, "go"),
    "new": (ChangeKind.NEW_FAILURE, "go"),
    "drop": (ChangeKind.DROPPED, "go"),
    "?": (ChangeKind.UNJUDGED, "incomplete"),
    "NO": (ChangeKind.REGRESSION, "no-go"),
    "NEW": (ChangeKind.NEW_FAILURE, "no-go"),
}
# A row is the old side's outcome and a column the target's, both in the order of OutcomeKind.
_ROWS = """
               pass noth refu b-er b-cr b-ha b-wr erro cras hang rule skip not-
    passed     go   ?    NO   NO   NO   NO   NO   NO   NO   NO   drop ?    ?
    nothing    ?    ?    NO   NO   NO   NO   NO   NO   NO   NO   go   ?    ?
    refused    fix  ?    alt  alt  NO   NO   NO   ?    NO   NO   go   ?    ?
    bug-error  fix  ?    alt  alt  NO   NO   NO   ?    NO   NO   go   ?    ?
    bug-crash  fix  ?    alt  alt  alt  NO   NO   ?    NO   NO   go   ?    ?
    bug-hang   fix  ?    alt  alt  alt  alt  NO   ?    NO   NO   go   ?    ?
    bug-wrong  fix  ?    alt  alt  alt  alt  alt  ?    NO   NO   go   ?    ?
    error      fix  ?    alt  alt  NO   NO   NO   ?    NO   NO   go   ?    ?
    crash      fix  ?    alt  alt  alt  NO   NO   ?    ?    NO   go   ?    ?
    hang       fix  ?    alt  alt  alt  alt  NO   ?    ?    ?    go   ?    ?
    ruled-out  go   ?    new  new  NEW  NEW  NEW  ?    NEW  NEW  go   go   ?
    skipped    go   ?    ?    ?    ?    ?    ?    ?    ?    ?    go   go   ?
    not-run    ?    ?    ?    ?    ?    ?    ?    ?    ?    ?    ?    ?    ?
"""
TABLE: dict[OutcomeKind, dict[OutcomeKind, Ruling]] = {
    OutcomeKind(name): dict(zip(OutcomeKind, map(RULINGS.__getitem__, words), strict=True))
    for name, *words in map(str.split, _ROWS.strip().splitlines()[1:])
}
