"""What is wrong with a training whatever the size of rounding: values that are no numbers, missing steps."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from matrix.core.text import counted, ranks_in_words
from matrix.spec.numbers import GRAD_NORM, TRAINING_LOSS, WEIGHT_NORM
from matrix.store.training import Rows
from matrix.upgrade.statistics.series import ATTEMPTS_TO_CONFIRM, MOST_ATTEMPTS, Judgement, Names
from matrix.upgrade.training.gaps import Watched

_SKIPPED_BY_CHANCE = 2  # steps that a gradient scaler may skip on one side alone
_WORDS = {
    "loss": (TRAINING_LOSS, "the loss"),
    "grad_norm": (GRAD_NORM, "the gradients' norm"),
    "weight_norm": (WEIGHT_NORM, "the weights' norm"),
    "update_norm": (WEIGHT_NORM, "the weights' update"),
}


def last_step(watched: Watched) -> int:
    return int(max((rows["step"][-1] for rows in watched.values()), default=0))


def not_finite(old: list[Watched], new: list[Watched], names: Names) -> tuple[str, Judgement] | None:
    """Return the series in which NaN or infinity first shows, and what follows from that."""
    was, now = ([sorted(_bad_values(each)) for each in side] for side in (old, new))
    for watched, found in zip(old, was, strict=True):
        if at_the_end := [each for each in found if each[0] == last_step(watched)]:
            step, _, field, value = at_the_end[0]
            text = f"{_WORDS[field][1]} ends as {value} on {names.old}, which leaves nothing to compare with"
            return _WORDS[field][0], Judgement("incomplete", text, step, is_drift=False)
    known = {step for found in was for step, *_ in found}
    if news := [each for found in now for each in found if each[0] not in known]:
        step, _, field, value = min(news)
        text = f"{_WORDS[field][1]} is {value} at step {step} on {names.new} alone"
        return _WORDS[field][0], Judgement("no-go", text, step, is_drift=False)
    return None


def _bad_values(watched: Watched) -> Iterator[tuple[int, int, str, float]]:
    for rows in watched.values():
        for order, field in enumerate(_WORDS):
            bad = ~np.isfinite(rows[field])
            if field == "grad_norm":  # a scaler tries for that, and skips the step
                bad &= rows["loss_scale"] == 0
            yield from ((int(row["step"]), order, field, float(row[field])) for row in rows[bad])


def other_steps(old: list[Watched], new: list[Watched], names: Names) -> Judgement | None:
    """Compare the steps of each rank. Where the old side's vary, the question of work decides."""
    was, now = ([_counts(each) for each in side] for side in (old, new))
    odd = [each for each in now if each != was[0]]
    if not odd or any(each != was[0] for each in was):
        return None
    ranks = [rank for rank in sorted({*was[0], *odd[0]}) if was[0].get(rank) != odd[0].get(rank)]
    before, after = (counts.get(ranks[0], 0) for counts in (was[0], odd[0]))
    where = "" if {*ranks} == {*was[0]} else f" on {ranks_in_words(ranks)}"
    text = f"it took {counted(after, 'step')}{where} on {names.new}, against {before:,} on {names.old}"
    step = min(before, after) + 1
    found = Judgement("no-go", text, step, ATTEMPTS_TO_CONFIRM, is_drift=False, is_of_steps=True)
    if abs(before - after) <= _SKIPPED_BY_CHANCE and any(map(_is_scaled, old[0].values())):
        text += ". Its gradient scaler may have skipped them by rounding: give it a lower init_scale"
        return replace(found, effect="incomplete", summary=text, attempts_up_to=0)
    if len(was) == 1 or len(odd) < len(now):
        text, attempts = f"{text}. That may be the job's own variation", MOST_ATTEMPTS
        return replace(found, effect="incomplete", summary=text, attempts_up_to=attempts)
    return found


def _counts(watched: Watched) -> dict[int, int]:
    return {rank: int(rows["step"][-1]) for rank, rows in watched.items()}


def _is_scaled(rows: Rows) -> bool:
    return bool(rows["loss_scale"].any())
