"""The causes of the errors that a user's job meets on one side alone."""

from collections.abc import Iterator, Sequence

from matrix.upgrade.causes.explanation import Explanation, Found
from matrix.upgrade.pairs import Comparison


def explain(found: Sequence[Found], comparison: Comparison) -> Iterator[Explanation]:
    yield from ()
