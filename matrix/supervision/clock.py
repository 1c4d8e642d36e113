"""When to stop an attempt, and whether it was hung or only slow."""

from matrix.observation import Ending
from matrix.supervision.rank import Pulse

GRACE_SECONDS = 2.0
_MAX_FREE_IMPORT_SECONDS = 600
# Even on a machine that gives the ranks next to no CPU, the limit must come at last.
_SLOWEST_RATE = 0.02
_SHORTEST_QUIET_SECONDS = 1.0
_IDLE_CORE_SHARE = 0.2


class Clock:
    """Counts the time that the ranks could use: not their imports, nor their wait for a core."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._now = self._last_moved = self._longest_pause = self._importing = 0.0
        self._failed_at: float | None = None
        self._wrong_group_at: float | None = None
        self.idle = False

    @property
    def wants_deep_samples(self) -> bool:
        return self._now >= self._timeout / 4

    def tick(self, seconds: float, pulses: list[Pulse], *, failed: bool, wrong_group: bool) -> Ending | None:
        running = sum(pulse.running_seconds for pulse in pulses)
        starved = sum(pulse.starved_seconds for pulse in pulses)
        self.idle = running + starved < _IDLE_CORE_SHARE * seconds
        if any(pulse.importing for pulse in pulses) and self._importing < _MAX_FREE_IMPORT_SECONDS:
            self._importing += seconds
            return None
        lost = min(seconds, running + starved) * starved / (running + starved) if starved else 0.0
        self._now += max(seconds - lost, seconds * _SLOWEST_RATE)
        if failed and self._failed_at is None:
            self._failed_at = self._now
        if not wrong_group:
            self._wrong_group_at = None
        elif self._wrong_group_at is None:
            self._wrong_group_at = self._now
        return self._ending(moved=any(pulse.moved for pulse in pulses))

    def _ending(self, moved: bool) -> Ending | None:
        if self._failed_at is not None:
            return Ending.AFTER_FAILURE if self._now - self._failed_at >= GRACE_SECONDS else None
        if self._wrong_group_at is not None and self._now - self._wrong_group_at >= GRACE_SECONDS:
            return Ending.WRONG_GROUP
        pause = self._now - self._last_moved
        if moved:
            self._longest_pause, self._last_moved = max(self._longest_pause, pause), self._now
        if self._now < self._timeout:
            return None
        if moved:
            return Ending.TIMEOUT
        # Past the limit we watch on until the next sign of life, or a pause that is out of character.
        telling = min(self._timeout, max(self._timeout / 2, 2 * self._longest_pause))
        return Ending.HANG if pause >= max(telling, _SHORTEST_QUIET_SECONDS) else None
