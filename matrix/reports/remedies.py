"""The changes that cure a no-go."""

import textwrap
from collections.abc import Iterator

from matrix.core.grouping import grouped
from matrix.core.text import counted, sentence, some_of
from matrix.reports.listing import Listing
from matrix.store.decisions import Qualification
from matrix.store.remedies import Remedy, RemedySearch

_CURES_SHOWN, _REASONS_SHOWN, _LONGEST_DETAIL = 3, 3, 160
_MATTER_BESIDE_A_CURE = ("time", "stopped", "failed")


def listing(qualification: Qualification) -> Listing | None:
    search, cures = qualification.remedy_search, qualification.remedies
    if search is None:
        return None
    title = (
        "Cures (with each, the whole qualification ran again and gave go)" if cures else "No cure was found"
    )
    rows = [(each.change, _about(each)) for each in cures]
    notes = [*_tried(search, cures), *list(_not_tried(search, cures))[:_REASONS_SHOWN]]
    return Listing(title, ("Change", "How to adopt it"), rows, notes).cut_to(_CURES_SHOWN)


def _about(cure: Remedy) -> str:
    caution = cure.caution and f"{'UNSAFE' if cure.costs_safety else 'Note'}: {cure.caution}"
    along = cure.along and f"It brings {some_of(cure.along)}."
    return " ".join(filter(None, [caution, cure.finding, cure.how_to_adopt, along or None]))


def _tried(search: RemedySearch, cures: list[Remedy]) -> Iterator[str]:
    if search.tries and not cures:
        changes = some_of([each.change for each in search.tries])
        tries = counted(len(search.tries), "change")
        yield f"Tried {tries}: {changes}. `remedy_search` in qualification.json says how each ended."
    if (closest := search.closest) and not cures:
        detail = textwrap.shorten(closest.detail or "", _LONGEST_DETAIL, placeholder=" ...")
        yield sentence(f"With {closest.change} it is {closest.decision} for another reason: {detail}")


def _not_tried(search: RemedySearch, cures: list[Remedy]) -> Iterator[str]:
    """What a user can do something about comes first."""
    left = [each for each in search.not_tried if not cures or each.why in _MATTER_BESIDE_A_CURE]
    left.sort(
        key=lambda each: (each.why not in _MATTER_BESIDE_A_CURE, each.why in ("no-gpu", "no-candidate"))
    )
    for detail, what in grouped((each.detail, each.what) for each in left).items():
        yield sentence(f"Not tried: {some_of(what)}, as {detail}")
