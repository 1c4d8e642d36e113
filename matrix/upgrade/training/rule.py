"""The one rule for a training's numbers, and the trials that it needs. docs/training.md gives it to users.

Rounding is go. Other random numbers are no fault, and are taken out of the comparison. All else blocks.
"""

from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np

from matrix.store.results import Attempt, CellResult, Trial
from matrix.store.series import Numbers
from matrix.store.training import drew_others
from matrix.upgrade.statistics.series import TIMES_A_NUDGE
from matrix.upgrade.training.gaps import Gaps, Measure
from matrix.upgrade.training.runs import Runs

_MOST_DISTURBED = 4
_BEYOND_DOUBT = 10  # times the limit: two nudges are enough to tell
_SUDDEN, _TIMES_WHAT_CAME_BEFORE = 0.005, 20
_TIMES_THE_FLOOR = 100  # where no nudge can be had


class Outcome(Enum):
    IDENTICAL = auto()
    ROUNDING = auto()
    DIFFERS = auto()
    NOISY = auto()  # the job does not repeat itself, even when seeded
    OTHER_DRAWS = auto()  # it may be no more than other random numbers
    REPEATED_DRAWS = auto()
    TOO_SENSITIVE = auto()  # a nudge does as much, but so would a fault
    OTHER_SKIPS = auto()  # a gradient scaler skipped other steps
    UNTRIED = auto()  # a trial is lacking


@dataclass
class Ruling:
    outcome: Outcome
    gaps: Gaps
    old: list[Attempt]  # the first of each side is the one that was compared
    new: list[Attempt]
    limits: Numbers  # for the gaps
    at: int = 0  # the row of the gaps in which they first go beyond those
    nudged: list[Attempt] = field(default_factory=list)
    took_the_old_start: bool = False
    has_noise: bool = False  # of the size of rounding
    wanted: list[tuple[CellResult, Trial]] = field(default_factory=list)
    failed: Attempt | None = None  # a trial that was of no use


class _Settled(Exception):
    """Ends the rule's steps."""


def rule_on(runs: Runs) -> Ruling:
    rule = _Rule(runs)
    try:
        rule.apply()
    except _Settled:
        return rule.ruling
    raise AssertionError("the last step always settles")


def nudges_wanted(runs: Runs, gaps: Gaps, have: int) -> list[tuple[CellResult, Trial]]:
    """One may show that it is rounding, and two that it is far from it."""
    numbers = range(have, min(max(1, 2 * have), _MOST_DISTURBED))
    return [(runs.control, _nudge(runs, gaps, number)) for number in numbers]


def nudged_so_far(runs: Runs, gaps: Gaps) -> list[Attempt]:
    found = (runs.tried(runs.control, _nudge(runs, gaps, number)) for number in range(_MOST_DISTURBED))
    return [each for each in found if each]


def _nudge(runs: Runs, gaps: Gaps, number: int) -> Trial:
    """From where the sides first differ, since what came before says nothing of how that grows."""
    step = int(gaps.steps[gaps.unequal.argmax()])
    return Trial(
        kind="nudged", number=number, step=step, size=gaps.nudge, only_the_reader=runs.share_a_writer
    )


class _Rule:
    def __init__(self, runs: Runs) -> None:
        self._runs, self._repeats = runs, list[Gaps]()
        self._began_with_other_draws = False
        old, new = runs.first_that_differ()
        self.ruling = Ruling(Outcome.UNTRIED, runs.gaps(old[0], new[0]), old, new, np.zeros(0))

    def apply(self) -> None:
        self._accept_the_least()
        self._make_it_repeat_itself()
        if self._runs.must_be_identical:
            self._settle(Outcome.DIFFERS)
        self._give_it_the_old_start()
        self._hold_it_against_nudges()
        self._allow_for_other_draws()
        self._settle(Outcome.DIFFERS)

    def _settle(self, outcome: Outcome) -> None:
        self.ruling.outcome = outcome
        raise _Settled

    def _compare(self, old: list[Attempt], new: list[Attempt]) -> None:
        self.ruling.old, self.ruling.new, self.ruling.gaps = old, new, self._runs.gaps(old[0], new[0])
        self._accept_the_least()

    def _accept_the_least(self) -> None:
        """Settle what needs no trial: no difference, or no more than one rounding makes."""
        gaps = self.ruling.gaps
        if not gaps.unequal.any():
            self.ruling.limits = np.zeros_like(gaps.table)
            self._settle(Outcome.IDENTICAL)
        if self._runs.must_be_identical:
            self.ruling.limits, self.ruling.at = np.zeros_like(gaps.table), int(gaps.unequal.argmax())
        elif self._is_within(np.zeros_like(gaps.table)):
            self._settle(Outcome.ROUNDING)

    def _is_within(self, reach: Numbers) -> bool:
        ruling = self.ruling
        ruling.limits = np.maximum(self._runs.least_limits(ruling.gaps), TIMES_A_NUDGE * reach)
        beyond = (ruling.gaps.table > ruling.limits).any(axis=1)
        ruling.at = int(beyond.argmax())
        return not beyond.any()

    def _trial(self, cell: CellResult, trial: Trial) -> Attempt:
        """Return that trial, or settle by asking for it."""
        attempt = self._runs.tried(cell, trial)
        if attempt is None:
            self._ask_for([(cell, trial)])
        elif not self._runs.watched(attempt):
            self.ruling.failed = attempt
            self._settle(Outcome.UNTRIED)
        assert attempt is not None
        return attempt

    def _ask_for(self, wanted: list[tuple[CellResult, Trial]]) -> None:
        self.ruling.wanted = wanted
        self._settle(Outcome.UNTRIED if self._runs.has_trials else self._without_trials())

    def _without_trials(self) -> Outcome:
        """Go by the plain attempts, which are all that runs made apart have."""
        ruling = self.ruling
        gaps, repeats = ruling.gaps, [self._runs.gaps(ruling.old[0], each) for each in ruling.old[1:]]
        if not all(_begin_with_rounding(each) for each in repeats):
            return Outcome.NOISY
        is_gross = self._runs.must_be_identical or (
            (gaps.table > _TIMES_THE_FLOOR * gaps.floor)[gaps.unequal.argmax()].any()
        )
        is_sure = repeats and is_gross and not self._may_be_other_draws()
        return Outcome.DIFFERS if is_sure else Outcome.UNTRIED

    def _make_it_repeat_itself(self) -> None:
        """Show that the old side repeats itself or, if it does not, compare both sides seeded."""
        runs, ruling = self._runs, self.ruling
        seeded = self._trial(runs.control, Trial(kind="seeded"))
        if runs.gaps(ruling.old[0], seeded).are_identical:
            ruling.old = [ruling.old[0], seeded]
            return
        plain = ruling.old, ruling.new
        self._compare([seeded], [self._trial(runs.subject, Trial(kind="seeded"))])
        ruling.old.append(again := self._trial(runs.control, Trial(kind="seeded", number=1)))
        if not (own := runs.gaps(seeded, again)).are_identical:
            if not _begin_with_rounding(own):
                ruling.old, ruling.new = plain
                self._settle(Outcome.NOISY)
            self._repeats, ruling.has_noise = [own], True

    def _give_it_the_old_start(self) -> None:
        """First its weights and random state, and if that is not enough, each of its draws."""
        gaps = self.ruling.gaps
        if gaps.table[0, Measure.WEIGHTS] > gaps.floor[Measure.WEIGHTS] or gaps.differs("random_state").any():
            self._follow(self._trial(self._runs.subject, self._old_start(0)))
        gaps = self.ruling.gaps
        jumps = self.ruling.at == gaps.unequal.argmax()
        draws_others = gaps.draws_others or (gaps.draws_others_coarsely and self._begins_forward())
        may_have_drawn = jumps and (draws_others or self._began_with_other_draws)
        if may_have_drawn or gaps.differs("random_state").any():
            if not (follower := self._runs.tried(self._runs.subject, self._old_start(1))):
                self._ask_for([(self._runs.subject, self._old_start(1))])
            elif self._runs.gaps(self.ruling.new[0], follower).is_whole:  # not every job can bear it
                self._follow(follower)

    def _old_start(self, number: int) -> Trial:
        return Trial(kind="old-start", number=number, only_the_reader=self._runs.share_a_writer)

    def _follow(self, follower: Attempt) -> None:
        runs, ruling = self._runs, self.ruling
        self._began_with_other_draws = drew_others(runs.folder_of(follower), follower)
        if not runs.gaps(ruling.new[0], follower).are_identical:
            if ruling.gaps.repeats_draws:  # the old side's numbers would cover that up
                self._settle(Outcome.REPEATED_DRAWS)
            ruling.took_the_old_start = True
            self._compare(ruling.old, [follower])

    def _hold_it_against_nudges(self) -> None:
        runs, ruling = self._runs, self.ruling
        gaps, tried = ruling.gaps, nudged_so_far(runs, ruling.gaps)
        ruling.nudged = [each for each in tried if runs.watched(each)]
        if self._is_within(gaps.reach_of([*self._repeats, *self._gaps_to(ruling.nudged)])):
            self._settle(Outcome.TOO_SENSITIVE if self._changes_suddenly() else Outcome.ROUNDING)
        is_far_beyond = (gaps.table > _BEYOND_DOUBT * ruling.limits)[ruling.at].any()
        if not (is_far_beyond and len(ruling.nudged) > 1):
            if wanted := nudges_wanted(runs, gaps, len(tried)):
                self._ask_for(wanted)
            if len(ruling.nudged) < 2:
                ruling.failed = next(each for each in tried if not runs.watched(each))
                self._settle(Outcome.UNTRIED)
        if gaps.differs("loss_scale")[: ruling.at + 1].any():
            self._settle(Outcome.OTHER_SKIPS)

    def _changes_suddenly(self) -> bool:
        """Whether the gradients jump as a fault would make them, though a nudge does as much."""
        ruling = self.ruling
        gaps = ruling.gaps.table[:, Measure.GRADIENTS]
        before = np.maximum.accumulate(np.insert(gaps, 0, gaps[0] if self._runs.begin_apart else 0))[:-1]
        least = max(_SUDDEN, self._runs.least_limits(ruling.gaps)[Measure.GRADIENTS])
        sudden = (gaps > least) & (gaps > _TIMES_WHAT_CAME_BEFORE * before)
        ruling.at = int(sudden.argmax())
        return bool(sudden.any())

    def _begins_forward(self) -> bool:
        gaps = self.ruling.gaps
        return bool(gaps.table[self.ruling.at, Measure.LOSS] > gaps.floor[Measure.LOSS])

    def _may_be_other_draws(self) -> bool:
        gaps, at = self.ruling.gaps, self.ruling.at
        other_kernels = self._begins_forward() and (gaps.draws_others or gaps.draws_unseen)
        return bool(other_kernels or gaps.differs("random_state")[: at + 1].any())

    def _allow_for_other_draws(self) -> None:
        """Where the sides' random numbers still differ, block only what other seeds could not do."""
        runs, ruling = self._runs, self.ruling
        beyond = ruling.gaps.table[0] > ruling.limits[0]
        if beyond[Measure.LOSS] and not beyond[Measure.WEIGHTS] and self._began_with_other_draws:
            self._settle(Outcome.OTHER_DRAWS)
        if not self._may_be_other_draws():
            return
        limits, at, reseeded = ruling.limits, ruling.at, list[Attempt]()
        for number in range(_MOST_DISTURBED):
            step = int(ruling.gaps.steps[at])
            trial = Trial(kind="reseeded", number=number, step=step, only_the_reader=runs.share_a_writer)
            reseeded.append(self._trial(runs.control, trial))
            reach = ruling.gaps.reach_of(self._gaps_to(reseeded))
            if (reach <= limits).all():  # its steps draw nothing that matters
                return
            if (ruling.gaps.table <= np.maximum(limits, TIMES_A_NUDGE * reach)).all():
                self._settle(Outcome.OTHER_DRAWS)

    def _gaps_to(self, others: list[Attempt]) -> list[Gaps]:
        return [self._runs.gaps(self.ruling.old[0], each) for each in others]


def _begin_with_rounding(gaps: Gaps) -> bool:
    """Whether two runs of one side part, if at all, by no more than rounding, as sums on a GPU do."""
    return gaps.is_whole and bool((gaps.table[gaps.unequal.argmax()] <= gaps.floor).all())
