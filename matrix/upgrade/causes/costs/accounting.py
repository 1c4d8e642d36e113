"""Set two profiles against each other: which calls grew, and what share of the change they are."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from matrix.core.grouping import grouped
from matrix.store.decisions import Cost
from matrix.store.profiles import MemoryHeld, RankProfile, Setback, Site

T = TypeVar("T", bound=Site)
Profiles = Mapping[int, RankProfile]
_MOST_NAMED, _LEAST_SHARE = 3, 0.1
_ENOUGH = 0.5  # of the change, for the named calls to be its cause. Also of a call's, for a line or a module


class Growth(NamedTuple):
    """Of one call, wherever the job makes it."""

    site: Site  # where it grew most. It has a module only if most of the growth is there
    amount: float  # seconds a step, or bytes
    elsewhere: bool  # most of it is at other lines
    kept: float = 0.0  # bytes a step that it never frees, beyond the old side's


class Account(NamedTuple):
    rank: int
    steps: int  # that were profiled
    change: float  # that is to be explained
    seen: float  # in the profiles, all in all
    named: list[Growth]  # the largest first

    @property
    def share(self) -> float:
        return min(1.0, sum(each.amount for each in self.named) / self.change) if self.named else 0.0

    @property
    def is_enough(self) -> bool:
        return self.share >= _ENOUGH


def of_time(old: Profiles, new: Profiles, cost: Cost) -> Account:
    """For the rank whose own work grew most, since the others wait for it."""

    def own_seconds(profile: RankProfile) -> float:
        return sum(each.seconds for each in profile.times if each.kind != "waiting")

    rank = max(old.keys() & new.keys(), key=lambda rank: own_seconds(new[rank]) - own_seconds(old[rank]))
    before, after = old[rank], new[rank]
    # The machine may be quieter than when it measured, so the ratio may say more than the seconds.
    measured = before.seconds * (cost.to / cost.from_ - 1)
    if cost.quantity == "step_seconds":
        measured = min(measured, cost.to - cost.from_)
    seen = after.seconds - before.seconds
    growths = _growths(before.times, after.times, lambda each: each.seconds)
    return _account(after, max(measured, seen), seen, growths)


def of_memory(old: Profiles, new: Profiles, cost: Cost, steps_of_the_job: int) -> Account:
    """For the rank that grew most. What a step keeps is counted for all the steps of the job."""

    def on_its_device(profile: RankProfile) -> list[MemoryHeld]:
        return [each for each in profile.memory if each.on_the_host == (cost.quantity == "peak_memory")]

    def of_rank(rank: int) -> Account:
        before, after = on_its_device(old[rank]), on_its_device(new[rank])
        further = max(0, steps_of_the_job - new[rank].steps)

        def held(each: MemoryHeld) -> float:
            return each.peak + each.kept * further

        kept = {_call_of(each.site): each.amount for each in _growths(before, after, lambda each: each.kept)}
        growths = [
            each._replace(kept=kept.get(_call_of(each.site), 0.0)) for each in _growths(before, after, held)
        ]
        seen = sum(map(held, after)) - sum(map(held, before))
        return _account(new[rank], max(cost.to - cost.from_, seen), seen, growths)

    return max(map(of_rank, sorted(old.keys() & new.keys())), key=lambda each: each.seen)


def new_setbacks(old: RankProfile, new: RankProfile) -> list[Setback]:
    """By their places, since releases word the reasons otherwise."""

    def place(each: Setback) -> tuple[str, str]:
        return each.kind, each.at or each.function

    before = {place(each): each.count for each in old.setbacks}
    return list(
        {place(each): each for each in new.setbacks if each.count > before.get(place(each), 0)}.values()
    )


def _account(profile: RankProfile, change: float, seen: float, growths: Sequence[Growth]) -> Account:
    # Where work only moved to another line, more has grown than there is to explain.
    change = max(change, sum(each.amount for each in growths))
    named = [each for each in growths[:_MOST_NAMED] if each.amount >= _LEAST_SHARE * change]
    return Account(profile.rank, profile.steps, change, seen, named)


def _growths(old: Sequence[T], new: Sequence[T], amount: Callable[[T], float]) -> list[Growth]:
    """Return the growth of each call, the largest first.

    A line counts only for its net growth, so an operator that took another's place there is no cause.
    """
    before = _sums((_identity(each), amount(each)) for each in old)
    after, sites = (
        _sums((_identity(each), amount(each)) for each in new),
        {_identity(each): each for each in new},
    )
    net = _sums([*((each.at, amount(each)) for each in new), *((each.at, -amount(each)) for each in old)])
    grown = [(site, more) for key, site in sites.items() if (more := after[key] - before[key]) > 0]
    gross = _sums((site.at, more) for site, more in grown)
    shares = [(site, more * net[site.at] / gross[site.at]) for site, more in grown if net[site.at] > 0]
    calls = grouped((_call_of(site), (site, more)) for site, more in shares)
    return sorted(map(_growth, calls.values()), key=lambda each: -each.amount)


def _growth(parts: Sequence[tuple[Site, float]]) -> Growth:
    total = sum(more for _, more in parts)
    lines, modules = (_sums((getattr(site, key), more) for site, more in parts) for key in ("at", "module"))
    site, _ = max(parts, key=lambda part: (lines[part[0].at], part[1]))
    if modules[site.module] < _ENOUGH * total:
        site = site.model_copy(update={"module": None})
    return Growth(site, total, elsewhere=lines[site.at] < _ENOUGH * total)


def _call_of(site: Site) -> tuple[object, ...]:
    """What runs outside the operators has no name, so there each line stands for itself."""
    return site.kind, site.call or site.at


def _identity(site: Site) -> tuple[object, ...]:
    return site.kind, site.call, site.at, site.module, site.package


def _sums(amounts: Iterable[tuple[object, float]]) -> defaultdict[object, float]:
    sums = defaultdict[object, float](float)
    for key, amount in amounts:
        sums[key] += amount
    return sums
