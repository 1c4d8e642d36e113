"""What qualification.json says of the warnings that only the target gives."""

from matrix.store.results import Record


class NewWarning(Record):
    scenario: str
    category: str
    message: str
    at: str
    package: str | None
