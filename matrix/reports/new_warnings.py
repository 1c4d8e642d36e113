"""The warnings that only the target gives."""

from textwrap import shorten

from matrix.core.grouping import grouped
from matrix.core.text import some_of
from matrix.reports.listing import Listing
from matrix.store.decisions import Qualification
from matrix.store.new_warnings import NewWarning

_LONGEST_MESSAGE = 200


def listing(qualification: Qualification) -> Listing | None:
    alike = grouped(((each.category, each.message), each) for each in qualification.new_warnings)
    if not alike:
        return None
    jobs = {each.scenario for some in (qualification.new_warnings, qualification.training) for each in some}
    rows = [
        (
            _places(warnings, len(jobs) > 1),
            f"{category}: {shorten(message, _LONGEST_MESSAGE, placeholder=' ...')}",
        )
        for (category, message), warnings in alike.items()
    ]
    return Listing(f"Warnings that only the target gives ({len(rows):,})", ("Where", "Warning"), rows)


def _places(warnings: list[NewWarning], with_the_job: bool) -> str:
    places = dict.fromkeys(f"{each.scenario}: " * with_the_job + _place(each) for each in warnings)
    return some_of(list(places), 1)


def _place(warning: NewWarning) -> str:
    if not warning.package:
        return warning.at
    return f"{warning.at} ({warning.package}{f', from {warning.own_line}' if warning.own_line else ''})"
