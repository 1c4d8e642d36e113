"""What qualification.json says of the search for a cure."""

from matrix.core.verdicts import Decision
from matrix.store.results import Record


class Remedy(Record):
    change: str
    decision: Decision


class RemedySearch(Record):
    not_tried: list[str] = []
