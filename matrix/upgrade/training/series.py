"""The four series of a training that have names: for reports, for waivers, and to compare noisy runs."""

import numpy as np

from matrix.spec.numbers import GRAD_NORM, LEARNING_RATE, TRAINING_LOSS, WEIGHT_NORM
from matrix.store.series import Curve
from matrix.store.training import Rows
from matrix.upgrade.training.gaps import Measure, Watched

NAME_OF = {
    Measure.TRAINED: GRAD_NORM,
    Measure.WEIGHTS: WEIGHT_NORM,
    Measure.LOSS: TRAINING_LOSS,
    Measure.GRADIENTS: GRAD_NORM,
    Measure.PARTS: GRAD_NORM,
    Measure.RATE: LEARNING_RATE,
    Measure.UPDATE: WEIGHT_NORM,
}


def curves_of(watched: Watched, name: str) -> list[Curve]:
    """Make one for each rank that has such values, with one value for all the optimizers of a step."""
    return [_curve(rank, rows, name) for rank, rows in sorted(watched.items()) if _has(rows, name)]


def has_optimizers(watched: Watched) -> bool:
    return any(_has(rows, LEARNING_RATE) for rows in watched.values())


def _has(rows: Rows, name: str) -> bool:
    return bool(rows["loss_precision" if name == TRAINING_LOSS else "weight_precision"].any())


def _curve(rank: int, rows: Rows, name: str) -> Curve:
    steps, firsts, step_of_row = np.unique(
        rows["step"].astype(np.int64), return_index=True, return_inverse=True
    )
    if name == LEARNING_RATE:
        values = rows["lr"][firsts]
    elif name == TRAINING_LOSS:
        values = np.bincount(step_of_row, rows["loss"])
    else:
        gradients = np.where(rows["unclipped_norm"] != 0, rows["unclipped_norm"], rows["grad_norm"])
        values = np.sqrt(
            np.bincount(step_of_row, (gradients if name == GRAD_NORM else rows["weight_norm"]) ** 2)
        )
    return Curve(rank, steps, values, is_exact=True)
