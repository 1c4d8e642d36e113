"""A row for each of several targets, and the one to choose."""

from matrix.reports.listing import Listing
from matrix.store.decisions import Qualification


def listing(qualification: Qualification) -> Listing | None:
    return None
