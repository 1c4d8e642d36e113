"""The attempts and the trials of a pair of cells, with what was watched of them."""

from pathlib import Path

import numpy as np

from matrix.store.results import Attempt, CellResult, MetricInfo, Trial
from matrix.store.series import Numbers
from matrix.store.training import read_training
from matrix.upgrade.pairs import CheckpointFlow, Comparison, Pair, Stage
from matrix.upgrade.statistics.series import Names
from matrix.upgrade.training.gaps import Gaps, Measure, Watched
from matrix.upgrade.training.series import has_optimizers


class Runs:
    def __init__(self, pair: Pair, stage: Stage, comparison: Comparison) -> None:
        self.pair, self.stage = pair, stage
        self.control, self.subject = pair.control_first
        self.names = Names(f"torch {self.control.torch}", f"torch {self.subject.torch}")
        self.tolerance = pair.about.training or MetricInfo()
        self.has_trials = any(
            each.trial and each.trial.kind != "profiled"
            for each in (*self.control.trials, *self.subject.trials)
        )
        self.share_a_writer = pair.flow in (CheckpointFlow.FORWARD, CheckpointFlow.BACK)
        self.begin_apart = pair.flow is CheckpointFlow.OWN and stage.name == "read"
        self._folders = {
            id(half): side.folder
            for cell, side in ((pair.old, comparison.before), (pair.new, comparison.after))
            for attempt in (*cell.attempts, *cell.trials)
            for half in (attempt, attempt.writing, attempt.counterpart)
        }

    @property
    def must_be_identical(self) -> bool:
        return self.tolerance.rtol == 0 and not self.tolerance.atol

    @property
    def are_watched(self) -> bool:
        """Whether every attempt has rows, of one kind, and of a rank that the others have too."""
        watched = [self.watched(each) for each in (*self.stage.control, *self.stage.subject)]
        if not (self.stage.control and self.stage.subject and all(watched)):
            return False
        return len({*map(has_optimizers, watched)}) == 1 and bool(set.intersection(*map(set, watched)))

    def folder_of(self, attempt: Attempt) -> Path | None:
        return self._folders[id(attempt)]

    def watched(self, attempt: Attempt) -> Watched:
        return read_training(self.folder_of(attempt), attempt)

    def gaps(self, old: Attempt, new: Attempt) -> Gaps:
        return Gaps(self.watched(old), self.watched(new), self.tolerance.atol or 0.0)

    def least_limits(self, gaps: Gaps) -> Numbers:
        """A tolerance only widens them: it cannot know how far a gradient moves by rounding."""
        limits = np.maximum(gaps.floor, self.tolerance.rtol or 0.0)
        limits[Measure.TRAINED] = 0
        return limits

    def first_that_differ(self) -> tuple[list[Attempt], list[Attempt]]:
        """Return each side's attempts, led by the two of one number that differ most."""
        old, new = self.stage.control, self.stage.subject
        pairs = [(old[min(at, len(old) - 1)], each) for at, each in enumerate(new)]
        one, other = max(pairs, key=lambda pair: self.gaps(*pair).table.max(initial=0))
        return [one, *(a for a in old if a is not one)], [other, *(a for a in new if a is not other)]

    def tried(self, cell: CellResult, trial: Trial) -> Attempt | None:
        attempt = next((each for each in cell.trials if each.trial == trial), None)
        return (attempt.writing or attempt) if attempt and self.stage.name == "write" else attempt
