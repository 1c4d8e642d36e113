"""Start a step again and again, until each of the checks that it reports has been decided."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from matrix.core.observation import OwnGroup
from matrix.core.place import Params
from matrix.core.verdicts import Verdict
from matrix.judging.judge import Outcome
from matrix.planning.steps import Step
from matrix.store.results import Attempt

NOT_REACHED = "its suite stopped before it"
# Runs a step once. It returns the judge's outcomes, and the checks that the step meant to run.
Start = Callable[[Step], Awaitable[tuple[list[Outcome], list[Params]]]]


class Checks:
    def __init__(self, start: Start, own_groups: set[OwnGroup]) -> None:
        """`own_groups`: the kinds that this suite is known to form. It adds those that it finds."""
        self._start, self._own_groups = start, own_groups
        self._decided: dict[Params, Outcome] = {}
        self._announced: dict[Params, None] = {}

    async def run(self, step: Step) -> list[Outcome]:
        """Return the cell's own outcome, and then one for each check."""
        while True:
            if kinds := step.stops_at & self._own_groups:
                # Such checks start their own ranks, so they run once. The others go on, on every rank.
                own = await self._work_through(step.run_once(), only_with=kinds)
                step = replace(step, stops_at=step.stops_at - kinds)
                if self._announced and not self._left():
                    break
            own = await self._work_through(step)
            if not own.own_groups:
                break
            self._own_groups |= own.own_groups
        for check in self._left():
            attempt = Attempt(
                verdict=Verdict.UNTESTED,
                seconds=0,
                fresh=step.fresh,
                reason=NOT_REACHED,
                reason_code="not-reached",
            )
            self._decided[check] = Outcome(attempt, [], check)
        return [own, *(self._decided[check] for check in {**self._announced, **self._decided})]

    def _left(self) -> list[Params]:
        return [check for check in self._announced if check not in self._decided]

    async def _work_through(self, step: Step, only_with: frozenset[OwnGroup] | None = None) -> Outcome:
        """After a crash, a hang or a failure on some ranks only, new ranks go on from the next check."""
        passed_over: set[Params] = set()
        ends: list[Outcome] = []
        while True:
            (own, *checks), announced = await self._start(
                replace(step, done=(*step.done, *self._decided, *passed_over))
            )
            self._announced |= dict.fromkeys(announced)
            new = [
                each for each in checks if each.check not in self._decided and each.check not in passed_over
            ]
            for outcome in new:
                if only_with is None or outcome.own_groups & only_with:
                    self._decided[outcome.check] = outcome
                else:
                    passed_over.add(outcome.check)
            ends.append(own)
            if own.own_groups or not new or passed_over.issuperset(self._left()):
                break
        worst = next((end for end in ends if end.attempt.verdict is not Verdict.PASSED), own)
        worst.attempt.seconds = round(sum(end.attempt.seconds for end in ends), 3)
        return replace(worst, own_groups=own.own_groups)
