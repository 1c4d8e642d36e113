"""The causes of the differences in a job's training, and in the numbers that it prints."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from matrix.core.grouping import grouped
from matrix.upgrade.causes.explanation import Explanation, Found
from matrix.upgrade.causes.known import with_its_entry
from matrix.upgrade.evidence import Manner, Request
from matrix.upgrade.pairs import Comparison

if TYPE_CHECKING:
    from matrix.upgrade.causes.symptoms import Symptom

_MOST_SEARCHES = 3  # for one job


def explain(found: Sequence[Found], comparison: Comparison) -> Iterator[Explanation | Request]:
    symptoms = sorted(
        _symptoms(found, comparison), key=lambda each: (not each.changes, each.runs.stage.name == "read")
    )
    leaders = [
        next((each for each in symptoms if symptom.follows_from(each)), symptom) for symptom in symptoms
    ]
    alike = grouped((leader.key, symptom) for leader, symptom in zip(leaders, symptoms, strict=True))
    for of_a_job in grouped((same[0].runs.subject.scenario, same) for same in alike.values()).values():
        worth_it = [same for same in of_a_job if same[0].changes] or of_a_job[:1]
        for same in worth_it[:_MOST_SEARCHES]:
            yield from _explain(same)


def _explain(same: list["Symptom"]) -> Iterator[Explanation | Request]:
    from matrix.upgrade.causes.search import Search

    runs, search = same[0].runs, Search(same[0])
    changes = [change for symptom in same for change in symptom.changes]
    for at, cause in enumerate(search.causes()):
        cause.stage, cause.cell = runs.stage.name, runs.subject.id
        if runs.pair.goes_back:  # the target set the standard
            cause.ratio = cause.ratio and 1 / cause.ratio
            cause.right_side = cause.right_side and ("to" if cause.right_side == "from" else "from")
        yield Explanation(with_its_entry(cause, runs.pair.old, runs.pair.new), [] if at else changes)
    if search.wanted:
        yield Request(runs.subject.id, Manner.TRACE, 1, 0, search.wanted, runs.control.id)


def _symptoms(found: Sequence[Found], comparison: Comparison) -> Iterator["Symptom"]:
    of_numbers = grouped(
        ((id(finding.pair), finding.stage), change)
        for finding, change in found
        if change.question in ("training", "metrics") and finding.is_of_values
    )
    for pair in (each for each in comparison.pairs if each.about.training and not each.new.part_of):
        from matrix.upgrade.causes.symptoms import Symptom  # numpy is slow to import
        from matrix.upgrade.training.rule import Outcome, rule_on
        from matrix.upgrade.training.runs import Runs

        for runs in (Runs(pair, stage, comparison) for stage in pair.stages):
            if runs.are_watched:
                ruling, changes = rule_on(runs), of_numbers.get((id(pair), runs.stage.name), [])
                # Nearly every upgrade moves the last digits, and a trace would double the wait for its go.
                shows = ruling.outcome is Outcome.ROUNDING and not ruling.gaps.are_in_the_last_digits
                if changes or ruling.took_the_old_start or shows:
                    yield Symptom(runs, ruling, changes)
