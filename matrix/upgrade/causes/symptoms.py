"""A difference that watching found in one pair of cells, and the steps that are to be traced for it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from matrix.core.verdicts import Decision
from matrix.spec.handoff import without_the_writer
from matrix.store.decisions import Change, worst_of
from matrix.store.results import Attempt, Tracing
from matrix.upgrade.causes.origins import Origin
from matrix.upgrade.training import words
from matrix.upgrade.training.gaps import Gaps, Measure
from matrix.upgrade.training.rule import Outcome, Ruling
from matrix.upgrade.training.runs import Runs

_PHASES = {
    Measure.LOSS: "forward",
    Measure.RATE: "optimizer",
    Measure.UPDATE: "optimizer",
    Measure.WEIGHTS: "init",
}
_ALIKE = 0.1
_MOST_GROWTH, _MOST_GROWTH_OF_ROUNDING = 1000, 10  # from an origin to the first difference that blocks


@dataclass(frozen=True)
class Symptom:
    runs: Runs
    ruling: Ruling
    changes: list[Change]  # none, if it is harmless

    @property
    def is_printed(self) -> bool:
        """Whether only a printed number blocks."""
        return bool(self.changes) and all(change.question == "metrics" for change in self.changes)

    @property
    def effect(self) -> Decision:
        return worst_of(change.effect for change in self.changes)

    @property
    def can_be_traced(self) -> bool:
        """In a job that does not repeat itself, any call may differ by chance."""
        return self.ruling.outcome is not Outcome.NOISY and bool(self.changes or not self.ruling.has_noise)

    @cached_property
    def _measure(self) -> Measure:
        return words.first_differences(self.ruling)[0]

    @property
    def _own(self) -> Change | None:
        return next((each for each in self.changes if self.is_printed or each.question == "training"), None)

    @property
    def size(self) -> float:
        if not self.changes:
            return 0.0
        gaps = self.ruling.gaps
        return float(
            gaps.floor[Measure.LOSS] if self.is_printed else gaps.table[self.ruling.at, self._measure]
        )

    @property
    def key(self) -> tuple[object, ...]:
        """The same for the symptoms that one search speaks for, such as those of two world sizes."""
        cell, own = self.runs.subject, self._own
        stage = own and (self.runs.stage.name, own.metric, own.step)
        return cell.scenario, tuple(without_the_writer(cell.params).items()), stage

    def follows_from(self, earlier: "Symptom") -> bool:
        """Whether a resumed run only shows again what was there before the checkpoint."""
        cells = [each.runs.subject for each in (self, earlier)]
        is_its_job = self.key[:2] == earlier.key[:2] and len({(c.backend, c.world_size) for c in cells}) == 1
        stages = earlier.runs.stage.name, self.runs.stage.name
        if not (is_its_job and stages == ("write", "read") and earlier.changes and self.changes):
            return False
        is_alike = self._measure is earlier._measure and math.isclose(self.size, earlier.size, rel_tol=_ALIKE)
        return self.runs.begin_apart or (is_alike and not self.is_printed)

    def may_come_from(self, origin: Origin) -> bool:
        if origin.kind == "behaviour":
            return _MOST_GROWTH * origin.difference.size >= self.size
        is_in_doubt = self.ruling.outcome in (Outcome.TOO_SENSITIVE, Outcome.OTHER_SKIPS)
        if origin.kind == "random" or not self.changes or self.runs.must_be_identical or is_in_doubt:
            return True
        # The rule has allowed for rounding, unless that is in a coarser type than it saw.
        is_coarser = origin.difference.rounding > self.ruling.gaps.nudge
        return (
            is_coarser or self.is_printed
        ) and _MOST_GROWTH_OF_ROUNDING * origin.difference.size >= self.size

    @property
    def plan(self) -> Tracing:
        gaps, follower = self.ruling.gaps, self.ruling.new[0].trial
        if not self.changes and self.ruling.took_the_old_start:
            return self._plan_without_the_old_start()
        steps = {1, self.first_step(gaps) if gaps.unequal.any() else 1}
        if self.is_printed:  # its steps may count from 0, and what follows the last may print too
            last = int(gaps.steps[-1])
            steps |= {2, min((self.changes[0].step or 0) + 2, last + 1), last + 1}
        elif self._own and self._own.step:
            steps.add(self._own.step)
        takes_the_start = follower and follower.kind == "old-start"
        return self._tracing(steps, follower.number if follower and takes_the_start else None)

    @property
    def plan_of_the_draws(self) -> Tracing | None:
        """For the other random numbers, where something else blocks."""
        return self._plan_without_the_old_start() if self.changes and self.ruling.took_the_old_start else None

    def _plan_without_the_old_start(self) -> Tracing:
        old, new = self.runs.first_that_differ()
        gaps = self.runs.gaps(old[0], new[0])
        return self._tracing(
            {1, int(gaps.steps[(gaps.unequal | gaps.differs("random_state")).argmax()])}, None
        )

    def _tracing(self, steps: set[int], old_start: int | None) -> Tracing:
        return Tracing(steps=tuple(sorted(steps)), old_start=old_start, stage=self.runs.stage.name)

    @staticmethod
    def first_step(gaps: Gaps) -> int:
        return int(gaps.steps[gaps.unequal.argmax()] if gaps.unequal.any() else gaps.steps[-1] + 1)

    def is_repeated_by(self, traced: Attempt) -> bool:
        """Whether a traced run did what the compared one did, where it was made to."""
        ruling = self.ruling
        if ruling.wanted or ruling.has_noise or (ruling.took_the_old_start and not self.changes):
            return True
        gaps = self.runs.gaps(ruling.new[0], traced)
        return bool((gaps.table <= gaps.floor).all())

    def shows_in(self, gaps: Gaps) -> bool:
        """Whether it is in another pair of runs too, which may be shorter."""
        if not self.changes or self.runs.must_be_identical:
            return bool(gaps.unequal.any())
        rows = min(len(gaps.table), len(self.ruling.limits))
        return bool((gaps.table[:rows] > self.ruling.limits[:rows]).any())

    @property
    def summary(self) -> str:
        if not self._own:
            return (
                f"The numbers first differ at step {self.first_step(self.ruling.gaps)}, which does no harm."
            )
        text = (self._own.detail or "").partition(". ")[0]
        text = text if self.is_printed else text.partition(": ")[2]
        return f"{text}." if self.is_printed else f"{text[:1].upper()}{text[1:]}."

    @property
    def place(self) -> dict[str, Any]:
        """As far as watching alone tells."""
        if not self._own or self.is_printed or self.ruling.outcome is Outcome.NOISY:
            return {"step": self._own.step if self._own else self.first_step(self.ruling.gaps)}
        rank = self.ruling.gaps.widest(self.ruling.at, self._measure).rank
        return {"step": self._own.step, "rank": rank, "phase": _PHASES.get(self._measure, "backward")}
