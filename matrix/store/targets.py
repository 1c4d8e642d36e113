"""What qualification.json says of several targets."""

from matrix.core.verdicts import Decision
from matrix.store.results import Record


class Target(Record):
    to: str
    decision: Decision
