"""Which entry of the catalogue explains a cause."""

from matrix.store.decisions import RootCause
from matrix.store.results import Cause, CellResult


def with_its_entry(
    cause: RootCause, old: CellResult, new: CellResult, error: Cause | None = None
) -> RootCause:
    """Add the entry's name, link and cure. `error` is the failure, where the cause is one."""
    return cause
