"""Whether the target fails more often than the old side, or was only unlucky."""

from dataclasses import dataclass
from functools import lru_cache

# By the attempts on each side, the p-value from which chance is explanation enough.
CHANCE_FROM = {5: 1.1, 10: 0.5, 20: 0.2, 40: 0.1, 80: 0.03}
_BEYOND_CHANCE = 0.005  # five failures against five passes are just that
_FEWEST_BEYOND_CHANCE = 10  # in all; with fewer, no split is that unlikely


@dataclass(frozen=True)
class Counts:
    old_hits: int
    old_attempts: int
    hits: int
    attempts: int

    @property
    def fewest(self) -> int:
        return min(self.old_attempts, self.attempts)

    @property
    def p_value(self) -> float:
        return _fisher(self)

    @property
    def beyond_chance(self) -> bool:
        return self.old_attempts + self.attempts >= _FEWEST_BEYOND_CHANCE and self.p_value <= _BEYOND_CHANCE

    @property
    def is_chance(self) -> bool:
        return any(self.fewest >= attempts and self.p_value >= bar for attempts, bar in CHANCE_FROM.items())

    def short_of(self, attempts: int) -> int:
        """That number while a side has fewer, and then 0."""
        return attempts if self.fewest < attempts else 0


@lru_cache(maxsize=1024)
def _fisher(counts: Counts) -> float:
    """Fisher's exact test, one-sided: the chance of so many of the hits falling to the target."""
    from scipy import stats  # it takes a second, and most runs never ask

    sides = (counts.hits, counts.attempts), (counts.old_hits, counts.old_attempts)
    table = [[hits, attempts - hits] for hits, attempts in sides]
    return round(float(stats.fisher_exact(table, alternative="greater").pvalue), 12)  # 0.5 must not be 0.499…
