"""What the engine does with the news of a running attempt."""

from collections.abc import Callable
from dataclasses import dataclass

from matrix.engine.scheduler import Reservation, Scheduler
from matrix.planning.company import MustGiveWay
from matrix.supervision.in_driver.attempt import Watcher


@dataclass
class CellWatcher(Watcher):
    scheduler: Scheduler
    reservation: Reservation
    show: Callable[[str, bool], None]  # what it is at, and whether it has begun

    def waits(self, why: str) -> None:
        self.reservation.idle = True
        self.show(why, False)
        self.scheduler.say_once(why)

    def beats(self, idle: bool, latest: str) -> None:
        self.reservation.idle = idle
        self.show(latest, True)

    def memory_is_short(self) -> None:
        if self.scheduler.is_the_latest_of_several_jobs(self.reservation):
            raise MustGiveWay
