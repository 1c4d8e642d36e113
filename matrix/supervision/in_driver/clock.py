"""When to stop an attempt, and whether it was hung or only slow."""

from matrix.core.observation import StopReason
from matrix.supervision.orders import Heartbeat

GRACE_SECONDS = 2.0
_MAX_FREE_IMPORT_SECONDS = 600
# Even on a machine that gives the ranks next to no CPU, the limit must come at last.
_SLOWEST_RATE = 0.02
_SHORTEST_QUIET_SECONDS = 1.0
_IDLE_CORE_SHARE = 0.2
_LONGEST_NAP = 4  # times the limit. A longer sleep is meant never to end


class Clock:
    """Counts the time that the ranks could use: not their imports, their wait for a core or CUDA's start."""

    def __init__(
        self, timeout: float, startup_timeout: float = 0.0, quiet_seconds: float | None = None
    ) -> None:
        """With `quiet_seconds`, that is the limit, and each sign of progress renews it until `timeout`."""
        self._timeout, self._startup_left = quiet_seconds or timeout, startup_timeout
        self._longest, self._spent = timeout if quiet_seconds else 0.0, 0.0
        self._now = self._last_ran = self._longest_pause = self._importing = 0.0
        self._reading_since: float | None = None
        self._failed_at: float | None = None
        self._wrong_group_at: float | None = None
        self.idle = False

    @property
    def wants_deep_samples(self) -> bool:
        return self._now >= self._timeout

    def start_again(self) -> None:
        """Start again, for the next check."""
        if self._failed_at is None and self._wrong_group_at is None:
            self._spent = self._now = self._last_ran = self._importing = 0.0
            self._reading_since = None

    def _renew(self) -> StopReason | None:
        spent = self._spent + self._now
        self.start_again()
        self._spent = spent
        return StopReason.TIMEOUT if spent >= self._longest else None

    def tick(
        self, seconds: float, heartbeats: list[Heartbeat], *, failed: bool, wrong_group: bool
    ) -> StopReason | None:
        running = sum(heartbeat.running_seconds for heartbeat in heartbeats)
        starved = sum(heartbeat.starved_seconds for heartbeat in heartbeats)
        self.idle = running + starved < _IDLE_CORE_SHARE * seconds
        if (
            any(heartbeat.importing for heartbeat in heartbeats)
            and self._importing < _MAX_FREE_IMPORT_SECONDS
        ):
            self._importing += seconds
            return None
        if (
            self._startup_left > 0
            and any(heartbeat.starting for heartbeat in heartbeats)
            and not (failed or wrong_group)
        ):
            self._startup_left -= seconds
            return None
        lost = min(seconds, running + starved) * starved / (running + starved) if starved else 0.0
        self._now += max(seconds - lost, seconds * _SLOWEST_RATE)
        if not failed and any(heartbeat.tally for heartbeat in heartbeats):  # the others have caught up
            self._failed_at = None
        elif failed and self._failed_at is None:
            self._failed_at = self._now
        if not wrong_group:
            self._wrong_group_at = None
        elif self._wrong_group_at is None:
            self._wrong_group_at = self._now
        return self._ending(heartbeats)

    def _ending(self, heartbeats: list[Heartbeat]) -> StopReason | None:
        if self._failed_at is not None:
            return StopReason.AFTER_FAILURE if self._now - self._failed_at >= GRACE_SECONDS else None
        if self._wrong_group_at is not None and self._now - self._wrong_group_at >= GRACE_SECONDS:
            return StopReason.WRONG_GROUP
        if any(heartbeat.ran for heartbeat in heartbeats):
            self._longest_pause = max(self._longest_pause, self._now - self._last_ran)
            self._last_ran = self._now
        ending = self._hung_or_slow(heartbeats) if self._now >= self._timeout else None
        gets_on = ending is StopReason.TIMEOUT or any(heartbeat.printed for heartbeat in heartbeats)
        return self._renew() if self._longest and gets_on and self._wrong_group_at is None else ending

    def _hung_or_slow(self, heartbeats: list[Heartbeat]) -> StopReason | None:
        """Watch on past the limit, until a sign of progress or a pause that is out of character."""
        naps = [
            nap
            for heartbeat in heartbeats
            for nap in heartbeat.naps
            if nap[0] <= _LONGEST_NAP * self._timeout
        ]
        if any(heartbeat.moved for heartbeat in heartbeats) or not all(may_poll for _, may_poll in naps):
            return StopReason.TIMEOUT
        since, reads = self._reading_since, any(heartbeat.reads for heartbeat in heartbeats)
        self._reading_since = (since or self._now) if reads else None
        if since and not reads and self._now - since >= _SHORTEST_QUIET_SECONDS:  # a long read has returned
            return StopReason.TIMEOUT
        telling = min(self._timeout, max(self._timeout / 2, 2 * self._longest_pause))
        telling = max([telling, *(seconds + _SHORTEST_QUIET_SECONDS for seconds, _ in naps)])
        if reads:  # a slow disk names no duration
            telling = max(telling, _LONGEST_NAP * self._timeout)
        # Threads that still run may only be polling, which shows no earlier than the deep samples.
        quiet = self._now - min(self._last_ran, self._timeout)
        hung = quiet >= max(telling, _SHORTEST_QUIET_SECONDS)
        return StopReason.HANG if hung and all(heartbeat.looked_closely for heartbeat in heartbeats) else None
