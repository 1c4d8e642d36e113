"""An observation of many checks, cut into one for each."""

from dataclasses import dataclass, field, replace

from matrix.core.observation import Check, Observation, OwnGroup, RankObservation, StopReason
from matrix.core.place import Params
from matrix.diagnosis.peer_errors import PEER_IS_GONE, find_consequences, first_cause


@dataclass(frozen=True)
class Slice:
    seen: Observation
    skipped: str | None  # the reason, if every rank skipped it
    own_groups: frozenset[OwnGroup]
    cut_short: bool


@dataclass
class Slices:
    rest: Observation  # what no check accounts for
    decided: dict[Params, Slice] = field(default_factory=dict)
    stopped_at: frozenset[OwnGroup] = frozenset()


def cut(seen: Observation, size_given: int | None, stops_at: frozenset[OwnGroup]) -> Slices:
    """Up to the first check after which the ranks may be out of step. What follows must run again."""
    slices, has_failed = Slices(seen), False
    order = iter(dict.fromkeys(params for rank in seen.ranks for params in rank.checks))
    for params in order:
        checks = [rank.checks.get(params) for rank in seen.ranks]
        part = _slice(seen, params, size_given)
        failures = part.seen.failures
        if part.own_groups & stops_at:
            return replace(slices, rest=_explained(seen), stopped_at=part.own_groups & stops_at)
        took_part = [check for check in checks if check and check.skipped is None]
        if all(check and check.ended for check in checks) and len({bool(c.failures) for c in took_part}) <= 1:
            if has_failed and failures and PEER_IS_GONE.search(first_cause(failures).message):
                return replace(slices, rest=_explained(seen))  # an earlier failure has spoilt the group
            slices.decided[params], has_failed = part, has_failed or bool(failures)
            continue
        # A rank that is only slow, or has lost a peer, is the victim of a later check.
        for suspect in (params, *order):
            part = _slice(seen, suspect, size_given)
            if part.seen.ending in (StopReason.HANG, StopReason.TIMEOUT) or _has_a_failure_of_its_own(
                part.seen, seen
            ):
                slices.decided[suspect] = part
                return replace(slices, rest=_explained(seen))
        break
    if seen.ending is StopReason.WRONG_GROUP and stops_at:  # it formed that group outside any check
        return replace(slices, rest=_explained(seen), stopped_at=_own_groups(seen, size_given) & stops_at)
    return slices


def _has_a_failure_of_its_own(part: Observation, whole: Observation) -> bool:
    reported = (
        failure for rank in whole.ranks for check in rank.checks.values() for failure in check.failures
    )
    since = min((failure.at for failure in part.failures), default=0.0)
    echoes = find_consequences(
        sorted([*whole.failures, *(each for each in reported if each.at >= since)], key=lambda f: f.at)
    )
    return any(failure not in echoes for failure in part.failures)


def _explained(seen: Observation) -> Observation:
    return replace(
        seen, ending=StopReason.EXITED, ranks=tuple(replace(r, failures=(), waiting=()) for r in seen.ranks)
    )


def _own_groups(seen: Observation, size_given: int | None) -> frozenset[OwnGroup]:
    return frozenset(kind for group in seen.groups if (kind := group.own(size_given)))


def _slice(seen: Observation, params: Params, size_given: int | None) -> Slice:
    checks = [rank.checks.get(params) for rank in seen.ranks]
    ranks = tuple(map(_of_rank, seen.ranks, checks))
    seconds = max(
        (check.ended - check.began for check in checks if check and check.ended), default=seen.seconds
    )
    ending = seen.ending if any(rank.waiting for rank in ranks) else StopReason.EXITED
    part = replace(seen, ranks=ranks, ending=ending, seconds=seconds)
    reasons = [check.skipped if check else None for check in checks]
    cut_short = not all(check and check.ended for check in checks)
    return Slice(part, None if None in reasons else reasons[0], _own_groups(part, size_given), cut_short)


def _of_rank(rank: RankObservation, check: Check | None) -> RankObservation:
    plain = replace(rank, checks={}, announced=(), series=(), paces=(), uses=check.uses if check else ())
    # The memory is that of the process which ran the check. Its CPU time only the check can know.
    spent = check.cpu_seconds if check else None
    plain = replace(
        plain,
        usage={rank.rank: replace(rank.usage[rank.rank], cpu_seconds=spent)}
        if rank.rank in rank.usage
        else {},
    )
    if check is None:  # it never got there
        return replace(plain, failures=())
    # A group of the rank's own process serves the later checks too.
    groups = tuple(
        g for g in rank.groups if g.at <= (check.ended or g.at) and (g.at >= check.began or not g.in_child)
    )
    if check.ended is None:
        return replace(plain, groups=groups, failures=(*check.failures, *rank.failures))
    log = "\n".join(filter(None, [check.output, *(failure.traceback for failure in check.failures[:1])]))
    return replace(plain, groups=groups, failures=check.failures, waiting=(), log=log, printed=frozenset())
