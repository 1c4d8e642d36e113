"""Are the numbers that the job prints, such as its loss, the same on both sides?"""

from collections.abc import Iterator

from matrix.upgrade.pairs import Comparison
from matrix.upgrade.question import Answer, NotCovered, Question, not_compared


def answer(comparison: Comparison) -> Iterator[Answer]:
    for pair in comparison.pairs:
        about = pair.about
        if about.metrics and not pair.new.part_of:
            from matrix.upgrade.curves import compare_metrics  # numpy is slow to import

            yield from not_compared(pair, about.metrics)
            yield from compare_metrics(pair, comparison.before, comparison.after)
        elif about.project and about.program != "pytest" and not about.metrics:
            yield NotCovered("losses (--metric compares them)")


QUESTION = Question("metrics", "Numbers that changed", answer)
