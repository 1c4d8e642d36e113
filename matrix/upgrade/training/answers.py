"""The answers on the training of one pair of cells."""

from collections.abc import Iterator
from dataclasses import replace

from matrix.core.text import listed
from matrix.rankside.in_rank import patches
from matrix.spec.numbers import GRAD_NORM, LEARNING_RATE, OF_THE_TRAINING, TRAINING_LOSS, WEIGHT_NORM
from matrix.store.decisions import SEVERITY, Agreement, StepCounts, TrainingComparison
from matrix.store.results import Attempt, MetricInfo
from matrix.upgrade import curves
from matrix.upgrade.question import Answer, NotCovered, of_a_number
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
    pair, stage = runs.pair, runs.stage
    old, new = ([runs.watched(each) for each in side] for side in (stage.control, stage.subject))
    missing, bad = breaks.other_steps(old, new, runs.names), breaks.not_finite(old, new, runs.names)
    broken = [*([bad] if bad else []), *([(TRAINING_LOSS, missing)] if missing and not work_differs else [])]
    ruling = rule_on(runs)
    is_moot = bad and bad[1].effect == "no-go"  # no waiver accepts that, so no trial is worth its time
    drift = (
        {} if is_moot else _through_noise(runs) if ruling.outcome is Outcome.NOISY else _drift(runs, ruling)
    )
    context = curves.context_of(pair, stage)
    for is_drift, name, found in [
        *((False, *each) for each in broken),
        *((True, *each) for each in drift.items()),
    ]:
        detail = f"{name}{f', {context}' if context else ''}: {found.summary}"
        finding = of_a_number(pair, name, found.effect, detail, found.attempts_up_to, found.step)
        wanted = tuple(ruling.wanted) if is_drift and pair.gates else ()
        yield replace(
            finding, is_drift=is_drift and found.is_drift, is_of_work=found.is_of_steps, trials=wanted
        )
    judged = drift | dict(broken) | ({TRAINING_LOSS: missing} if missing and not bad else {})
    worst = max(judged.values(), key=lambda each: SEVERITY[each.effect], default=None)
    is_sound = worst is None or worst.effect == "go"
    what = listed(word for name, word in _WORDS.items() if series.curves_of(old[0], name))
    summary = worst.summary if worst else words.agreement(ruling, what)
    steps = [breaks.last_step(side[0]) for side in ((new, old) if pair.goes_back else (old, new))]
    yield TrainingComparison(
        **pair.place_keys,
        stage=stage.name,
        context=context,
        effect=worst.effect if worst else "go",
        steps=StepCounts(from_=steps[0], to=steps[1]),
        agreement="differs" if bad or missing else _agreement(ruling, worst),
        summary=summary,
        patches=[name for name in (patches.SEED, patches.OLD_START) if name in _patches_of(ruling)],
    )
    for name in OF_THE_TRAINING:
        sides = [[series.curves_of(runs.watched(a), name) for a in side] for side in (ruling.old, ruling.new)]
        found = judged.get(name) or Judgement("go", summary if is_sound else "it is not the first to differ")
        if sides[0][0] and sides[1][0]:
            yield curves.record_of(pair, stage, name, replace(found, position=None), *sides)
    if not series.has_optimizers(old[0]):
        yield NotCovered(f"the gradients and weights of {pair.new.scenario} (no optimizer's hook fired)")
    elif ruling.gaps.differs("unreduced").any() and is_sound:
        yield NotCovered(f"some gradients of {pair.new.scenario} (only one side has summed them by the step)")


def _patches_of(ruling: Ruling) -> list[str]:
    compared: Attempt = ruling.new[0]
    needed = [*([patches.SEED] if ruling.old[0].trial else []), patches.OLD_START]
    return [name for name in compared.patches or () if name in needed]


def _agreement(ruling: Ruling, worst: Judgement | None) -> Agreement:
    if worst and worst.effect == "no-go":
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
