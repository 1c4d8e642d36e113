"""How fine the digits of printed values are, and which differences they could have made."""

import numpy as np
from numpy.typing import NDArray

from matrix.store.series import Numbers

_COARSE = 0.01  # of a value
_FLOAT32 = 1e-7
_SHARE_OF_COARSE_TIPS = 0.1


class Digits:
    def __init__(self, rows: Numbers, are_exact: bool) -> None:
        """Find what the last digit of the first row is worth, whether decimals or digits are fixed."""
        self._size = size = np.abs(rows[0])
        sample = rows[:, :: max(1, len(size) // 1000)].ravel()
        sample = np.abs(sample[np.isfinite(sample) & (sample != 0)])
        decades = np.floor(np.log10(sample))
        decimals, digits = _decimals(sample), _decimals(sample / 10**decades)
        self.unit: Numbers = np.full(len(size), 0 if are_exact else 10.0**-decimals)
        # With fixed digits, only the smallest values have all the decimals.
        if not are_exact and _decimals(sample[decades > decades.min(initial=np.inf)]) < decimals:
            self.unit = np.maximum(self.unit, 10 ** (np.floor(np.log10(size)) - digits))
        self._are_counts = not decimals

    def in_words(self) -> str | None:
        """None if they hide nothing of a float32."""
        if (self.unit <= _FLOAT32 * self._size.max()).all():
            return None
        return "as whole numbers" if self._are_counts else f"to the last printed digit ({self.unit.max():g})"

    def tipped(self, gap: Numbers) -> NDArray[np.bool_]:
        """The least difference can tip the last digit, though not at most of the steps, and not a count's."""
        tipped = (gap > 0) & (gap <= 1.001 * self.unit)
        return tipped & (not self._are_counts and tipped.sum() <= max(1, len(gap) // 2))

    def could_hide_a_change(self, tipped: NDArray[np.bool_]) -> bool:
        """0.02 against 0.03 is rounding now and then, in a series that has finer values too."""
        coarse = self.unit > _COARSE * self._size
        allowed = 0 if coarse.all() else max(1, _SHARE_OF_COARSE_TIPS * coarse.sum())
        return bool((tipped & coarse).sum() > allowed)


def _decimals(values: Numbers) -> int:
    return next((n for n in range(15) if np.allclose(np.round(values, n), values, rtol=1e-13, atol=0)), 15)
