"""The warnings that only the target gives."""

from matrix.reports.listing import Listing
from matrix.store.decisions import Qualification


def listing(qualification: Qualification) -> Listing | None:
    return None
