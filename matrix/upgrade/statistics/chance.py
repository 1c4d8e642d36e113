"""Whether the target fails more often than the old side, or was only unlucky."""

from dataclasses import dataclass
from math import comb

# The attempts on each side at which we look, and the p-value from which chance is then explanation enough.
LOOKS = {5: 1.1, 10: 0.5, 20: 0.2, 40: 0.1, 80: 0.03}
_BEYOND_CHANCE = 0.005  # five failures against five passes are just that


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
        """Fisher's exact test, one-sided: the chance of so many of the hits falling to the target."""
        hits = self.old_hits + self.hits
        ways = (
            comb(self.attempts, here) * comb(self.old_attempts, hits - here)
            for here in range(self.hits, min(hits, self.attempts) + 1)
        )
        return sum(ways) / comb(self.old_attempts + self.attempts, hits)

    @property
    def beyond_chance(self) -> bool:
        return self.p_value <= _BEYOND_CHANCE

    @property
    def is_chance(self) -> bool:
        p_value = self.p_value
        return any(self.fewest >= attempts and p_value >= bar for attempts, bar in LOOKS.items())

    def next_look(self, last: int = max(LOOKS)) -> int:
        """0 once there is none."""
        return next((attempts for attempts in LOOKS if self.fewest < attempts <= last), 0)
