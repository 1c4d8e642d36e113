"""A ruling on the training, in words."""

from collections.abc import Iterator

from matrix.core.text import counted
from matrix.rankside.training_rows import PARTS
from matrix.upgrade.statistics.series import Names
from matrix.upgrade.training.gaps import Measure, Widest
from matrix.upgrade.training.rule import Outcome, Ruling

_TIMES_THE_WHOLE = 10
_NOUNS = {
    Measure.TRAINED: "the number of parameters with a gradient",
    Measure.WEIGHTS: "the weights' norm",
    Measure.LOSS: "the loss",
    Measure.GRADIENTS: "the gradients' norm",
    Measure.PARTS: "the gradient norm of {part}",
    Measure.RATE: "the learning rate",
    Measure.UPDATE: "the size of the weights' update",
}
_DOUBTS = {
    Outcome.OTHER_DRAWS: (
        "The sides draw other random numbers there, which could explain that, or hide a fault. "
        "To decide, turn its dropout off, and draw its data from a generator of its own"
    ),
    Outcome.REPEATED_DRAWS: (
        "The target draws other random numbers, and some of its steps or ranks draw the same ones. "
        "Check how the job is seeded there"
    ),
    Outcome.TOO_SENSITIVE: (
        "A nudge of the size of rounding does as much to this job, so a fault could not be told from it. "
        "To decide, qualify it in a finer type, or with a larger batch"
    ),
    Outcome.OTHER_SKIPS: (
        "Its gradient scaler skipped other steps, which rounding can cause. "
        "To decide, give the scaler a lower init_scale"
    ),
    Outcome.UNTRIED: "To tell that from rounding and chance takes the further runs of `matrix qualify`",
}


def first_differences(ruling: Ruling) -> list[Measure]:
    """Return the rate if it is beyond its limit, and the first measure that is. The rest follow."""
    gaps, limits = ruling.gaps.table[ruling.at], ruling.limits[ruling.at]
    beyond = [each for each in Measure if gaps[each] > limits[each]]
    if ruling.outcome is Outcome.TOO_SENSITIVE:
        return [Measure.GRADIENTS]
    if not beyond:  # only bits that no norm shows
        return [Measure.UPDATE]
    # Later on, the weights only carry an earlier difference. And a part may say more than the whole.
    vague = {Measure.WEIGHTS} if ruling.at else set()
    vague |= (
        {Measure.GRADIENTS} if gaps[Measure.PARTS] > _TIMES_THE_WHOLE * gaps[Measure.GRADIENTS] else set()
    )
    first = next((each for each in beyond if each not in vague), beyond[0])
    return list(dict.fromkeys([*(each for each in beyond if each is Measure.RATE), first]))


def difference(ruling: Ruling, measure: Measure, names: Names) -> str:
    found, step = ruling.gaps.widest(ruling.at, measure), ruling.gaps.steps[ruling.at]
    noun = "the sum of the groups' learning rates" if found.field == "all_rates" else _NOUNS[measure]
    change = f"{(found.new - found.old) / abs(found.old) * 100:+.3g}%" if found.old else "from 0"
    if 0 < abs(found.new - found.old) < 1e-5 * abs(found.old):
        change = f"{found.new - found.old:+.2g}"
    values = f"{found.new:.7g} on {names.new}, against {found.old:.7g} on {names.old}"
    noun = noun.format(part=_part(found))
    sentences = [f"{noun} first differs at step {step}: {values} ({change}, rank {found.rank})"]
    if found.new == found.old:
        sentences = [f"the weights first differ in their last bits at step {step}"]
    if ruling.failed:
        why = ruling.failed.cause.summary() if ruling.failed.cause else "it took no step"
        sentences.append(f"A further run, which was to explain that, failed: {why}")
    elif ruling.outcome in _DOUBTS:
        sentences.append(_DOUBTS[ruling.outcome])
    elif ruling.nudged and measure not in (Measure.TRAINED, Measure.RATE):
        sentences.append(f"Rounding explains up to {_share(ruling.limits[ruling.at, measure])}")
    return ". ".join([*sentences, *(f"That is {each}" for each in _conditions(ruling))])


def agreement(ruling: Ruling, watched: str) -> str:
    steps = counted(int(ruling.gaps.steps[-1]), "step")
    if ruling.outcome is Outcome.IDENTICAL:
        return ", ".join([f"identical in {steps} ({watched})", *_conditions(ruling)])
    table, limits = ruling.gaps.table.max(axis=0), ruling.limits[-1]
    shown = {Measure.LOSS: "the loss", Measure.GRADIENTS: "the gradients"}
    sizes = [f"{noun} within {_share(table[each])}" for each, noun in shown.items() if table[each]]
    is_rounding = ruling.nudged or (table <= ruling.gaps.floor).all()
    how = "the same but for rounding" if is_rounding else "within your tolerance"
    text = ", ".join([f"{how} in {steps} ({', '.join(sizes) or watched})", *_conditions(ruling)])
    if ruling.nudged and limits[Measure.GRADIENTS] > 0.01:
        text += (
            f". By the last step, rounding could hide a change of {_share(min(1, limits[Measure.GRADIENTS]))}"
        )
    return text


def _conditions(ruling: Ruling) -> Iterator[str]:
    if ruling.old[0].trial:
        yield "with both sides seeded by the patch `seed`, since the job does not repeat itself"
    if ruling.took_the_old_start:
        yield "with the target given the old side's random numbers, since it draws others"


def _part(found: Widest) -> str:
    if found.trained <= PARTS:
        return f"the optimizer's parameter {found.column} (counted from 0)"
    return f"part {found.column + 1} of {PARTS} of the optimizer's parameters"


def _share(share: float) -> str:
    """As a percentage with two digits. Finer than a ten-thousandth of one says nothing more."""
    return f"{float(f'{max(share * 100, 1e-4):.2g}'):g}%"
