"""The keys that say which numbers must survive an upgrade: a job's metrics, and limits on time and memory."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from matrix.core import limits
from matrix.spec import fields

# The names under which our own measures appear among the changes.
SECONDS, PEAK_MEMORY = "seconds", "peak_memory"
WORK, ERRORS = "job.work", "job.errors"
TRAINING_LOSS, GRAD_NORM = "training.loss", "training.grad_norm"
WEIGHT_NORM, LEARNING_RATE = "training.weight_norm", "training.lr"
OF_THE_TRAINING = (TRAINING_LOSS, GRAD_NORM, WEIGHT_NORM, LEARNING_RATE)
Steps = Annotated[int, Field(ge=1)]
Tolerance = Annotated[float, Field(ge=0, allow_inf_nan=False)]


def _has_a_value(pattern: str) -> str:
    compiled = re.compile(fields.regular_expression(pattern))
    if "value" not in compiled.groupindex and compiled.groups - ("step" in compiled.groupindex) != 1:
        raise ValueError(
            rf"'{pattern}' needs one group around the number, as in 'nll=(\S+)'; "
            "among several, name it (?P<value>...)"
        )
    return pattern


class Metric(fields.Model):
    pattern: Annotated[fields.Text, AfterValidator(_has_a_value)] | None = None
    rtol: Tolerance | None = None
    atol: Tolerance | None = None

    @classmethod
    def from_shorthand(cls, data: Any) -> Any:
        return {"pattern": data} if isinstance(data, str) else {} if data is None else data


def _by_name(value: Any) -> Any:
    """Read a mapping, or a list of names, of `NAME=REGEX` and of mappings."""
    found: dict[Any, Any] = {}
    for item in fields.as_list(value):
        if isinstance(item, str):
            name, equals, pattern = item.partition("=")
            item = {name.strip(): pattern} if equals else dict.fromkeys(fields.comma_list(item) or [""])
        if not isinstance(item, dict):
            return item
        for name in (name for name in item if found.get(name, item[name]) != item[name]):
            raise ValueError(f"'{name}' is given twice, in different ways")
        found |= item
    return found


def _well_named(metrics: dict[str, Metric]) -> dict[str, Metric]:
    for name in metrics:
        if not name.strip() or not name.isprintable():
            raise ValueError("a metric needs a name, such as loss")
        if name in (SECONDS, PEAK_MEMORY, WORK, ERRORS, *OF_THE_TRAINING):
            raise ValueError(f"'{name}' is what we call our own measure; use another name, with a pattern")
    if len(metrics) > limits.METRICS:
        raise ValueError(f"more than the limit of {limits.METRICS}")
    return metrics


def _fraction(value: Any) -> float:
    """Read a percentage. Without the sign, 0.1 and 1.1 could each mean two things."""
    found = re.fullmatch(r"\+?(\d{1,6}\.?\d*|\.\d+)\s*%|0", str(value).strip())
    if not found:
        raise ValueError(f"'{value}' is not a percentage such as 10% or 2.5%")
    return float(found[1] or 0) / 100


Metrics = Annotated[dict[str, Metric], BeforeValidator(_by_name), AfterValidator(_well_named)]
Percentage = Annotated[float, BeforeValidator(_fraction)]
