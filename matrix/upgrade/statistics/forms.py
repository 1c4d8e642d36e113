"""A metric's values, parted into one series for each form of line that printed them."""

from collections.abc import Sequence

import numpy as np

from matrix.store.series import Curve
from matrix.upgrade.statistics.alignment import Attempts, by_rank, have_the_same_steps

OTHER_LINES, OTHER_BARS = "other lines", "other progress bars"


def by_form(attempts: Attempts) -> dict[str, list[list[Curve]]]:
    """Each form's curves in each attempt, the longest first.

    Words such as a date or `best` come and go. So a form stands alone only if every attempt prints it alike.
    """
    parts: dict[str, list[list[Curve]]] = {}
    for from_a_bar, rest in ((False, OTHER_LINES), (True, OTHER_BARS)):
        kind = [[curve for curve in curves if curve.from_a_bar == from_a_bar] for curves in attempts]
        forms = dict.fromkeys(form for curves in kind for curve in curves for form in curve.forms)
        alone = {form: part for form in forms if _is_alike(part := _only(kind, [form]))}
        noun = "the progress bar" if from_a_bar else "lines"
        parts |= {f"{noun} '{form}'": part for form, part in alone.items()}
        parts[rest] = _only(kind, [form for form in forms if form not in alone]) if alone else kind
    longest_first = sorted(parts.items(), key=lambda item: -sum(len(curve.values) for curve in item[1][0]))
    return {form: part for form, part in longest_first if any(part)}


def _is_alike(attempts: Attempts) -> bool:
    return all(attempts) and all(
        curves[0].from_a_bar or have_the_same_steps(curves) for curves in by_rank(attempts)
    )


def _only(attempts: Attempts, forms: Sequence[str]) -> list[list[Curve]]:
    def part(curve: Curve) -> Curve:
        kept = np.isin(curve.form_numbers, [at for at, form in enumerate(curve.forms) if form in forms])
        return Curve(curve.rank, curve.steps[kept], curve.values[kept], curve.from_a_bar)

    return [[each for each in map(part, curves) if len(each.values)] for curves in attempts]
