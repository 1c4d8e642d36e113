"""The answers on the training of one pair of cells."""

from collections.abc import Iterator
from dataclasses import replace

from matrix.core.text import listed
from matrix.rankside.in_rank import patches
from matrix.spec.numbers import GRAD_NORM, LEARNING_RATE, OF_THE_TRAINING, TRAINING_LOSS, WEIGHT_NORM
from matrix.store.decisions import SEVERITY, Agreement, StepCounts, TrainingComparison
from matrix.store.results import MetricInfo
from matrix.upgrade import curves
from matrix.upgrade.question import Answer, Finding, NotCovered, of_a_number
from matrix.upgrade.statistics import series as statistics
from matrix.upgrade.statistics.series import Judgement
from matrix.upgrade.training import breaks, series, words
from matrix.upgrade.training.rule import Outcome, Ruling, rule_on
from matrix.upgrade.training.runs import Runs

_WORDS = {TRAINING_LOSS: "loss", GRAD_NORM: "gradients", WEIGHT_NORM: "weights", LEARNING_RATE: "rate"}
_MARGINS = {TRAINING_LOSS: 0.05, GRAD_NORM: 0.009}  # a change of 1% in the gradients must not pass
_OTHER_MARGIN, _RTOL_OF_THE_RATE = 0.01, 1e-6
_FEWEST_NOISY, _MOST_NOISY = 3, 10


def answers(runs: Runs, work_differs: bool) -> Iterator[Answer]:
    """`work_differs`: the question of work has said that steps are missing."""
    old, new = ([runs.watched(each) for each in side] for side in (runs.stage.control, runs.stage.subject))
    missing, bad = breaks.other_steps(old, new, runs.names), breaks.not_finite(old, new, runs.names)
    ruling = rule_on(runs)
    # No waiver accepts NaN, so beside it no trial is worth its time.
    judged = {} if bad and bad[1].effect == "no-go" else _drift(runs, ruling)
    for name, found in judged.items():
        yield replace(_finding(runs, name, found), trials=tuple(ruling.wanted))
    if missing:
        judged[TRAINING_LOSS] = missing
        yield from [] if work_differs else [_finding(runs, TRAINING_LOSS, missing)]
    if bad:
        judged[bad[0]] = bad[1]
        yield _finding(runs, *bad)
    yield from _records(runs, ruling, judged)
    job = runs.pair.new.scenario
    if not series.has_optimizers(old[0]):
        yield NotCovered(f"the gradients and weights of {job} (no optimizer's hook fired)")
    elif ruling.gaps.differs("unreduced").any():
        yield NotCovered(f"some gradients of {job} (only one side has summed them by the step)")


def _finding(runs: Runs, name: str, found: Judgement) -> Finding:
    label = ", ".join(filter(None, [name, curves.context_of(runs.pair, runs.stage)]))
    detail = f"{label}: {found.summary}"
    finding = of_a_number(runs.pair, name, found.effect, detail, found.attempts_up_to, found.step)
    return replace(
        finding,
        is_drift=found.is_drift,
        is_of_work=found.is_of_steps,
        stage=runs.stage.name,
        is_of_values=found.is_of_values,
    )


def _records(runs: Runs, ruling: Ruling, judged: dict[str, Judgement]) -> Iterator[Answer]:
    """Yield what qualification.json says of the training as a whole, and each series for its plot."""
    pair, stage = runs.pair, runs.stage
    old, new = (runs.watched(side[0]) for side in (stage.control, stage.subject))
    worst = max(judged.values(), key=lambda each: SEVERITY[each.effect], default=None)
    what = listed(word for name, word in _WORDS.items() if series.curves_of(old, name))
    whole = worst or Judgement("go", words.agreement(ruling, what))
    from_, to = map(breaks.last_step, (new, old) if pair.goes_back else (old, new))
    needed = [*([patches.SEED] if ruling.old[0].trial else []), patches.OLD_START]
    yield TrainingComparison(
        **pair.place_keys,
        stage=stage.name,
        context=curves.context_of(pair, stage),
        effect=whole.effect,
        steps=StepCounts(from_=from_, to=to),
        agreement=_agreement(ruling, worst),
        summary=whole.summary,
        patches=[name for name in needed if name in (ruling.new[0].patches or ())],
    )
    for name in OF_THE_TRAINING:
        sides = [[series.curves_of(runs.watched(a), name) for a in side] for side in (ruling.old, ruling.new)]
        found = judged.get(name) or (whole if whole.effect == "go" else _of_a_bystander(ruling, name))
        if sides[0][0] and sides[1][0]:
            yield curves.record_of(pair, stage, name, found, *sides)


def _of_a_bystander(ruling: Ruling, name: str) -> Judgement:
    """For the plot of a series that was not the first to differ."""
    own = [measure for measure, its_name in series.NAME_OF.items() if its_name == name]
    if ruling.outcome is Outcome.NOISY or (ruling.gaps.table > ruling.limits)[:, own].any():
        return Judgement("incomplete", "it is not judged, since it may only follow the first difference")
    return Judgement("go", "it stays within rounding")


def _agreement(ruling: Ruling, worst: Judgement | None) -> Agreement:
    if worst and (worst.effect == "no-go" or not worst.is_drift):
        return "differs"
    if ruling.outcome is Outcome.NOISY:
        return "noise"
    if ruling.outcome is Outcome.OTHER_DRAWS:
        return "random"
    if worst:
        return "differs"
    if ruling.took_the_old_start:
        return "random"
    return "noise" if ruling.has_noise else "identical" if ruling.outcome is Outcome.IDENTICAL else "rounding"


def _drift(runs: Runs, ruling: Ruling) -> dict[str, Judgement]:
    if ruling.outcome is Outcome.NOISY:
        return _through_noise(runs)
    if ruling.outcome in (Outcome.IDENTICAL, Outcome.ROUNDING):
        return {}
    return {
        series.NAME_OF[measure]: Judgement(
            "no-go" if ruling.outcome is Outcome.DIFFERS else "incomplete",
            words.difference(ruling, measure, runs.names),
            int(ruling.gaps.steps[ruling.at]),
        )
        for measure in words.first_differences(ruling)
    }


def _through_noise(runs: Runs) -> dict[str, Judgement]:
    """Compare many attempts of a job that cannot be made to repeat itself. The worst series speaks for it."""
    sides = runs.stage.control, runs.stage.subject
    if min(map(len, sides)) < _FEWEST_NOISY:
        text = "the job does not repeat itself, and has run too seldom to tell a change from its noise"
        return {TRAINING_LOSS: Judgement("incomplete", text, attempts_up_to=_MOST_NOISY)}
    found = {}
    for name in OF_THE_TRAINING:
        old, new = ([series.curves_of(runs.watched(each), name) for each in side] for side in sides)
        tolerance = runs.tolerance
        if name == LEARNING_RATE and tolerance.rtol is None:
            tolerance = MetricInfo(rtol=_RTOL_OF_THE_RATE)
        if all(old + new):
            margin = _MARGINS.get(name, _OTHER_MARGIN)
            found[name] = statistics.compare(old, new, tolerance, runs.names, margin=margin)
    name = max(found, key=lambda each: SEVERITY[found[each].effect])
    return {name: found[name]}
