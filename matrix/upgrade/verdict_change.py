"""Two cells to a change: the table of outcomes, applied to attempts that need not agree."""

import itertools
from collections import Counter
from dataclasses import dataclass, replace

from matrix.core.verdicts import Decision, Verdict
from matrix.judging import tally
from matrix.judging.attempts import only_fresh_ranks_fail
from matrix.judging.outcomes import (
    BUGS,
    FAILURES,
    UNDOCUMENTED,
    OutcomeKind,
    outcome_of,
    outcome_without_a_run,
)
from matrix.rankside.in_rank.probes.work import OPTIMIZER_STEPS
from matrix.store.decisions import SEVERITY, ChangeKind
from matrix.store.results import Attempt, Cause, CellResult, ScenarioInfo
from matrix.upgrade.outcome_table import TABLE
from matrix.upgrade.statistics.chance import CHANCE_FROM, Counts

_ATTEMPTS_TO_MISS_A_BUG = 20
# The attempts on each side that settle a plain failure. A job that fails so by chance one time in five
# gives the first counts in one qualification of 200. The second can only leave the answer incomplete.
_ENOUGH_IF_NEW, _ENOUGH_IF_ON_BOTH_SIDES = (2, 3), (2, 2)
# Files, memory and the network fail by chance, and alike each time.
_OF_THE_MACHINE = ("OSError", "MemoryError", "DistError", "DistBackendError")


@dataclass(frozen=True)
class VerdictChange:
    kind: ChangeKind | None
    effect: Decision
    counts: Counts | None = None  # of the attempts that ended in the way that decided it
    example: Attempt | None = None  # one of them, on the target
    attempts_up_to: int = 0  # on each side, before it can be relied on
    old_never_got_going: bool = False
    enough: tuple[int, int] | None = None  # attempts on each side, if the next ones end as these did


UNCHANGED = VerdictChange(None, "go")


def classify(before: CellResult, after: CellResult) -> VerdictChange:
    old_attempts, attempts = comparable_attempts(before, after)
    # A bug that shows with no process group proves that the scenario needs none.
    needs_no_group = any(
        a.verdict is Verdict.REPRODUCED and not a.initialised for a in old_attempts + attempts
    )
    old = _outcomes(before, old_attempts, len(attempts), needs_no_group)
    new = _outcomes(after, attempts, len(old_attempts), needs_no_group)
    now_always = OutcomeKind.PASSED in old and bool(BUGS & {*old}) and {*new} <= BUGS
    excused = BUGS if after.intermittent and not now_always else frozenset()

    # A side that is known to have its bug only sometimes can also pass, whether or not it was seen to.
    rows = dict.fromkeys(
        [*old, *([OutcomeKind.PASSED] if before.intermittent and before.verdict.ran else [])]
    )
    changes = []
    for row, effect in itertools.product(rows, ("no-go", "incomplete")):
        worse = {column for column, (_, found) in TABLE[row].items() if found == effect}
        worse -= excused if row not in BUGS else set()
        worse -= {*old} if {row, *old} <= BUGS else set()  # a race decides how some bugs show
        if hits := [outcome for outcome in new if outcome in worse]:
            counts = Counts(sum(outcome in worse for outcome in old), len(old), len(hits), len(new))
            example = attempts[new.index(hits[0])] if attempts else None
            is_new_bug = not before.intermittent and bool({*hits} & (FAILURES - UNDOCUMENTED))
            changes.append(_weigh(VerdictChange(*TABLE[row][hits[0]], counts, example), row, is_new_bug))
    worst = max(changes, key=lambda change: SEVERITY[change.effect], default=UNCHANGED)
    if worst.effect == "go":
        worst = replace(worst, kind=_harmless_change(before, after, old, new, excused))
    as_claimed = all(not cell.verdict.ran or cell.verdict is cell.expected for cell in (before, after))
    as_claimed &= not (before.verdict is after.verdict is Verdict.REPRODUCED)  # no claim says how it shows
    may_be_noise = bool(FAILURES & {*new}) and not as_claimed and old[0] is not OutcomeKind.NOT_RUN
    settled_no_go = any(each.effect == "no-go" and not each.attempts_up_to for each in changes)
    wanted = max((each.attempts_up_to for each in changes), default=0)
    if worst.effect != "go" and not before.intermittent:
        worst = replace(worst, enough=_enough_if_plain(old, old_attempts, attempts))
        if worst.enough and len(old) >= worst.enough[0] and len(new) >= worst.enough[1]:
            wanted = 0
    return replace(worst, attempts_up_to=wanted if may_be_noise and not settled_no_go else 0)


def _enough_if_plain(
    old: list[OutcomeKind], old_attempts: list[Attempt], attempts: list[Attempt]
) -> tuple[int, int] | None:
    if {*old} == {OutcomeKind.PASSED}:
        return _ENOUGH_IF_NEW if _is_plain(attempts) else None
    return (
        _ENOUGH_IF_ON_BOTH_SIDES if old_attempts and attempts and _is_plain(old_attempts + attempts) else None
    )


def _is_plain(attempts: list[Attempt]) -> bool:
    """Whether a job raised the same exception in each of them, after the same number of steps."""
    ends = {
        (each.cause.manner, each.work.counts.get(OPTIMIZER_STEPS))
        if each.work and each.cause and _is_the_codes_own(each.cause)
        else None
        for each in attempts
    }
    return len(ends) == 1 and None not in ends


def _is_the_codes_own(cause: Cause) -> bool:
    classes = (name for raised in cause.chain for name in raised.classes)
    is_the_machines = cause.echo or any(name.endswith(_OF_THE_MACHINE) for name in classes)
    return cause.kind == "exception" and not is_the_machines


def comparable_attempts(before: CellResult, after: CellResult) -> tuple[list[Attempt], list[Attempt]]:
    """Pick the attempts to compare. Forked passes must not water down a failure of fresh ranks alone."""
    old, new = (cell.attempts if cell.verdict.ran else [] for cell in (before, after))
    if only_fresh_ranks_fail(old) or only_fresh_ranks_fail(new):
        return [a for a in old if a.fresh] or old, [a for a in new if a.fresh] or new
    return old, new


def _outcomes(
    cell: CellResult, attempts: list[Attempt], others: int, needs_no_group: bool
) -> list[OutcomeKind]:
    if not attempts:  # it would not have run however often it was tried
        return [outcome_without_a_run(cell)] * max(1, others)
    found = map(outcome_of, attempts)
    return [OutcomeKind.PASSED if needs_no_group and each is OutcomeKind.NOTHING else each for each in found]


def _weigh(change: VerdictChange, row: OutcomeKind, is_new_bug: bool) -> VerdictChange:
    """The table's ruling stands unless chance explains the counts."""
    counts = change.counts
    assert counts is not None
    if counts.old_hits == counts.old_attempts:  # no worse than before, but nothing to compare with
        effect: Decision = "incomplete" if change.effect == "incomplete" else "go"
        return replace(change, effect=effect, attempts_up_to=counts.short_of(min(CHANCE_FROM)))
    if counts.beyond_chance:
        return change
    if is_new_bug and not counts.old_hits and counts.hits < counts.attempts:  # however rare, it is no noise
        return replace(change, attempts_up_to=counts.short_of(_ATTEMPTS_TO_MISS_A_BUG))
    # Sometimes has become always. One stray failure of another kind on the old side is not that.
    now_always = counts.hits == counts.attempts and row not in FAILURES
    if counts.is_chance and not now_always:
        return replace(change, effect="go")
    effect = change.effect if now_always or not counts.old_hits else "incomplete"
    return replace(change, effect=effect, attempts_up_to=counts.short_of(max(CHANCE_FROM)))


def _harmless_change(
    before: CellResult,
    after: CellResult,
    old: list[OutcomeKind],
    new: list[OutcomeKind],
    excused: frozenset[OutcomeKind],
) -> ChangeKind | None:
    """What to call it, going by each side's documented failure or else by what it mostly does."""
    was, now = (
        next((o for o in side if o in BUGS), Counter(side).most_common(1)[0][0]) for side in (old, new)
    )
    kind, effect = TABLE[was][now]
    if kind is ChangeKind.CHANGED_FAILURE:
        return None if fails_alike(before, after) else kind
    return kind if effect == "go" or (now in excused and was not in BUGS) else None


def never_got_going(cell: CellResult, about: ScenarioInfo) -> bool:
    """Whether it failed before it had tried anything, so that there is nothing to compare with."""

    def got_going(attempt: Attempt) -> bool:
        if attempt.verdict is not Verdict.OTHER_FAILURE:
            return True
        if cell.is_a_check or cell.part_of:
            return not (attempt.cause and attempt.cause.exception == "CollectError")
        if attempt.work and tally.did_any(attempt.work):
            return True
        # Forming a group is a small script's whole point at times, and never a job's.
        return bool(attempt.initialised) and not (about.project and attempt.work)

    return not about.built_in and bool(cell.attempts) and not any(map(got_going, cell.attempts))


def fails_alike(before: CellResult, after: CellResult) -> bool:
    """Whether both fail in one way. Where ranks fail in different ways, which was first is a race."""
    if before.cause is None or after.cause is None:
        return before.cause is after.cause
    return _manner(before, before.cause) in _manners(after) or _manner(after, after.cause) in _manners(before)


def _manners(cell: CellResult) -> set[tuple[object, ...]]:
    outcomes = (rank.outcome for attempt in cell.attempts for rank in attempt.ranks)
    return {
        _manner(cell, each)
        for each in (cell.cause, *outcomes)
        if each and (each is cell.cause or not each.echo)
    }


def _manner(cell: CellResult, cause: Cause) -> tuple[object, ...]:
    return cell.verdict is Verdict.UNSUPPORTED, *cause.manner
