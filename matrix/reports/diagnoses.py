"""A cell's diagnosis, to stand under its cause."""

from matrix.store.results import CellResult

_TELLING_START = 20


def in_words(cell: CellResult) -> list[str]:
    """Return its lines, without the message if the cause has just given it."""
    if not (diagnosis := cell.diagnosis):
        return []
    who, _, what = diagnosis.summary.partition(": ")
    is_told = cell.cause is not None and what.rstrip(".")[:_TELLING_START] in cell.cause.summary()
    return [
        f"Diagnosis ({diagnosis.kind}): {f'{who}.' if is_told else diagnosis.summary}",
        diagnosis.what_to_try,
    ]
