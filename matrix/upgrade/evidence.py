"""The one rule for running a cell again. docs/qualify.md gives it to users."""

from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import NamedTuple

from matrix.core.text import counted, some_of
from matrix.store.results import CellResult, Trial
from matrix.upgrade.pairs import Pair
from matrix.upgrade.question import Finding
from matrix.upgrade.verdict_change import comparable_attempts

STEPS = (3, 5, 10, 20, 40, 80)  # attempts on each side
_LONG_MINUTES = 10


class Manner(IntEnum):
    """How further attempts are to run. Each waits for those before it, which may make it needless."""

    OWN_GROUP = 1  # in place of those that shared a group with other checks
    FRESH = 2
    TRIAL = 3  # altered, to explain a difference in the training
    IN_TURNS = 4  # fresh, with nothing else running, and each side first in every other round
    ANY = 5
    TRACE = 6  # under an instrument that finds the cause, once the decision stands


class Request(NamedTuple):
    cell: str  # its id
    manner: Manner
    attempts: int  # further ones
    so_far: int  # which tells it from a like request that has been served
    trial: Trial | None = None
    control: str = ""  # for a trial: the id of the cell that sets the standard


def next_step(have: int, up_to: int) -> int:
    """The number of attempts to go on to, or 0 if that would be too many."""
    return next((step for step in STEPS if have < step <= up_to), 0)


def request(cell: CellResult, attempts: int, manner: Manner = Manner.ANY) -> Request:
    return Request(cell.id, manner, attempts, len(cell.attempts))


def to_confirm(finding: Finding) -> Iterator[Request]:
    """Ask that a change of verdict be seen in a group of its own, and with fresh interpreters."""
    pair = finding.pair
    cells = [cell for cell in (pair.old, pair.new) if cell.id and cell.verdict.ran]
    is_of_a_sweep = pair.about.share_group or any(each.shared for cell in cells for each in cell.attempts)
    # A sweep has thousands of harmless changes.
    if finding.kind and not finding.metric and not (is_of_a_sweep and finding.effect == "go"):
        for cell in cells:
            if all(each.shared for each in cell.attempts):
                yield request(cell, 1, Manner.OWN_GROUP)
            if not any(each.fresh for each in cell.attempts):
                yield request(cell, 1, Manner.FRESH)


def to_try(finding: Finding) -> list[Request]:
    """Ask for the trials that it lacks."""
    control, is_long = finding.pair.control_first[0], _takes_long(finding.pair)
    return [
        Request(cell.id, Manner.TRIAL, 1, 0, trial, control.id)
        for cell, trial in finding.trials
        if not (is_long and len(cell.trials) >= STEPS[0])
    ]


def to_settle(finding: Finding) -> list[Request]:
    """Ask that both sides of a finding in doubt be brought to the next step."""
    pair, up_to = finding.pair, finding.attempts_up_to
    if _takes_long(pair):
        up_to = min(up_to, STEPS[0]) if pair.old.passing and pair.new.passing else 0
    return _to_the_next_step(finding, up_to)


def _to_the_next_step(finding: Finding, up_to: int) -> list[Request]:
    cells = finding.pair.control_first
    if finding.in_turns:
        manner, counts = Manner.IN_TURNS, [sum(each.alone for each in cell.attempts) for cell in cells]
        step = next_step(min(counts), up_to)
        return [request(cell, step - n, manner) for cell, n in zip(cells, counts, strict=True) if n < step]
    # Where forking makes a difference, only fresh ranks speak for the user's job.
    manner = Manner.FRESH if any(cell.disagreement for cell in cells) else Manner.ANY
    counts = list(
        map(len, [cell.passing for cell in cells] if finding.metric else comparable_attempts(*cells))
    )
    step = next_step(min(filter(None, counts), default=up_to), up_to)
    if finding.metric and max(len(cell.attempts) for cell in cells) >= 2 * step:
        return []  # a job that seldom passes must not be run for ever
    enough = finding.pair.verdict_change.enough if step and not finding.metric else None
    steps = zip(cells, counts, enough or (step, step), strict=True)
    return [request(cell, wanted - n, manner) for cell, n, wanted in steps if 0 < n < wanted]


def _takes_long(pair: Pair) -> bool:
    attempts = (*pair.old.attempts, *pair.new.attempts)
    return bool(pair.about.project) and any(each.seconds > 60 * _LONG_MINUTES for each in attempts)


def warnings(confirmations: Iterable[Request], in_doubt: Iterable[Finding]) -> Iterator[str]:
    """Say which evidence a decision lacks."""
    manners = [each.manner for each in set(confirmations)]
    if count := manners.count(Manner.OWN_GROUP):
        yield (
            f"{counted(count, 'changed check')} ran only beside others in a group; "
            "`matrix qualify` or --isolate confirms them"
        )
    if count := manners.count(Manner.FRESH):
        yield f"{count} changed cells ran forked only; `matrix qualify` or --fresh confirms them"
    still_in_doubt = (each for each in in_doubt if each.kind and _to_the_next_step(each, each.attempts_up_to))
    if long := [each.pair.new.scenario for each in still_in_doubt if not to_settle(each)]:
        names = some_of(list(dict.fromkeys(long)))
        yield f"an attempt at {names} takes over {_LONG_MINUTES} minutes, so its repeats were cut short"
