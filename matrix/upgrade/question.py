"""What a question about an upgrade is, and what it can answer."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from matrix.core.observation import Mishap
from matrix.core.probes import Probes
from matrix.core.verdicts import Decision
from matrix.store.ahead import Break
from matrix.store.decisions import ChangeKind, Cost, SeriesComparison, TrainingComparison
from matrix.store.new_warnings import NewWarning
from matrix.store.results import CellResult, Trial
from matrix.upgrade.pairs import Comparison, Pair

if TYPE_CHECKING:  # a report has no need of it
    from matrix.spec.scenario import Scenario


@dataclass(frozen=True)
class Finding:
    """What a question makes of one pair of cells."""

    pair: Pair
    effect: Decision
    kind: ChangeKind | None  # None: nothing changed
    detail: str | None = None
    metric: str | None = None  # for a number, the name by which a waiver accepts it
    step: int | None = None
    attempts_up_to: int = 0  # on each side; it is in doubt while they have fewer
    in_turns: bool = False  # only attempts in which the sides take turns count for it
    mishap: Mishap | None = None  # the error that it is about, after which the job went on
    is_drift: bool = True  # False: NaN, or missing or other steps, which no waiver for drift covers
    is_of_work: bool = False  # it says that the target did other work, so a waiver of job.work covers it
    stage: Literal["write", "read"] | None = None  # of a checkpoint
    is_of_values: bool = False  # both sides have the numbers, and they differ. So it can be traced
    trials: tuple[tuple[CellResult, Trial], ...] = ()  # that it lacks


def of_a_number(
    pair: Pair, metric: str, effect: Decision, detail: str, attempts_up_to: int = 0, step: int | None = None
) -> Finding:
    kind = {"go": None, "no-go": ChangeKind.REGRESSION, "incomplete": ChangeKind.UNJUDGED}[effect]
    return Finding(pair, effect, kind, detail, metric, step, attempts_up_to)


def not_compared(pair: Pair, metrics: Iterable[str]) -> list[Finding]:
    """Findings for numbers that were asked of a job which fails on a side, where that alone would be go."""
    failed = next((cell for cell in (pair.old, pair.new) if not cell.passing), None)
    is_go = pair.old.verdict.ran and pair.new.verdict.ran and pair.verdict_change.effect == "go"
    if not (failed and is_go) or pair.about.built_in or pair.goes_back:
        return []
    why = f"was not compared, since the job fails on torch {failed.torch}"
    return [of_a_number(pair, name, "incomplete", f"{name} {why}") for name in metrics]


class NotCovered(str):
    """Something of which the decision says nothing."""


class Caveat(str):
    """A warning that goes with the decision."""


Answer = Finding | NotCovered | Caveat | SeriesComparison | TrainingComparison | Cost | NewWarning | Break


@dataclass(frozen=True)
class Question:
    name: str  # as the `question` of a change
    heading: str  # of its regressions in a report
    answer: Callable[[Comparison], Iterable[Answer]]
    probes: Callable[["Scenario"], Probes] = lambda scenario: {}  # what must watch its ranks
