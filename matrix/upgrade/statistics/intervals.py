"""Confidence intervals from a few attempts, by Student's t."""

import math
import statistics
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def mean(values: Sequence[float], confidence: float) -> Estimate:
    test = None if len(values) < 2 else lambda stats: stats.ttest_1samp(values, 0)
    return _estimate(statistics.fmean(values), test, confidence)


def ratio(old: Sequence[float], new: Sequence[float], confidence: float) -> Estimate:
    """Pair by pair, so that a machine whose speed drifts slows both halves of each."""
    logs = [math.log(after / before) for before, after in zip(old, new, strict=True)]
    return Estimate(*(math.exp(min(each, 700)) for each in mean(logs, confidence)))


def difference(old: Sequence[float], new: Sequence[float], confidence: float) -> Estimate:
    """Welch's, for attempts that are not paired and may differ in their spread."""
    test = None if min(len(old), len(new)) < 2 else lambda stats: stats.ttest_ind(new, old, equal_var=False)
    return _estimate(statistics.fmean(new) - statistics.fmean(old), test, confidence)


def _estimate(value: float, test: Callable[[Any], Any] | None, confidence: float) -> Estimate:
    if test is None:
        return Estimate(value, -math.inf, math.inf)
    from scipy import stats  # it takes a second, and most runs compare no numbers

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # about attempts that agree to the last digit
        low, high = map(float, test(stats).confidence_interval(confidence))
    return Estimate(value, *((value, value) if math.isnan(low) else (low, high)))
