"""The changes that cure a no-go."""

from matrix.reports.listing import Listing
from matrix.store.decisions import Qualification


def listing(qualification: Qualification) -> Listing | None:
    return None
