"""How an entry of the catalogue describes the difference that it makes to a training."""

import math
from fnmatch import fnmatchcase
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from matrix.spec.fields import Model, Phrases, as_list

_RATIO_TOLERANCE = 0.01


class Difference(Model):
    """All of its keys must hold."""

    call: Annotated[Phrases, Field(min_length=1)]
    """The torch functions or classes where it begins, as bare names or globs."""
    kind: Literal["rounding", "random", "behaviour"] = "behaviour"
    """`rounding`, `random` or `behaviour`."""
    phase: Literal["init", "data", "forward", "backward", "optimizer"] | None = None
    """The phase of the training in which it begins."""
    ratio: Literal["world_size", "1/world_size", "n", "1/n"] | None = None
    """An affected release's values over another's: `world_size`, any whole `n`, or `1/` before either."""

    def names(self, call: str) -> bool:
        """A class stands for each of its methods."""
        return any(fnmatchcase(call.partition(".")[0], name) for name in self.call)

    def allows(self, ratio: float | None, world_size: int) -> bool:
        if self.ratio is None:
            return True
        if not ratio or not math.isfinite(ratio):
            return False
        multiple = 1 / ratio if self.ratio.startswith("1/") else ratio
        wanted = world_size if self.ratio.endswith("world_size") else round(multiple)
        return wanted > 1 and math.isclose(multiple, wanted, rel_tol=_RATIO_TOLERANCE)


Differences = Annotated[tuple[Difference, ...], BeforeValidator(as_list)]
