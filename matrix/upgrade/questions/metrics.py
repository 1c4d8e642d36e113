"""Are the numbers that the job prints, such as its loss, the same on both sides?"""

from collections.abc import Iterator

from matrix.upgrade.pairs import Comparison
from matrix.upgrade.question import Answer, Question, not_compared


def answer(comparison: Comparison) -> Iterator[Answer]:
    for pair in comparison.pairs:
        if pair.about.metrics and not pair.new.part_of:
            from matrix.upgrade.training.printed import compare_metrics  # numpy is slow to import

            yield from not_compared(pair, pair.about.metrics)
            for stage in pair.stages:
                yield from compare_metrics(pair, stage, comparison)


QUESTION = Question("metrics", "Numbers that changed", answer)
