"""Which moves to try next, and what the runs so far show.

The search narrows the smallest set of moves with which a run was no-go, as delta debugging does. It goes by
what each run really had, which may be more than it was asked to have.
"""

from collections.abc import Iterator, Sequence
from typing import Literal

from matrix.store.decisions import CODE, PYTHON, TORCH, Blame, BlameRun, Move

MAX_RUNS = 12  # for each job, beside the target's


def next_to_try(moves: Sequence[Move], runs: Sequence[BlameRun]) -> list[str] | None:
    """Return the names of some moves, or None if no run could tell more. `runs` begins with the target's."""
    smallest = _smallest_no_go(runs)
    suspects, blamed = [each.name for each in moves if each.name in smallest.moved], set(_blamed_in(smallest))
    rest = [each.name for each in moves if each.name not in suspects]
    for names in (*(part for part in _parts(suspects) if not blamed <= set(part)), rest):
        is_known = any(set(names) in ({*run.asked}, {*run.moved}) for run in runs)
        if names and not is_known and not _were_go(set(names), runs):
            return names
    return None


def conclude(
    scenario: str,
    moves: Sequence[Move],
    runs: Sequence[BlameRun],
    unless_ended: Literal["limit", "stopped", "failed"] = "limit",
) -> Blame:
    """`unless_ended`: why there are no more runs, if the search would go on."""
    smallest = _smallest_no_go(runs)
    # Moves that bring each other along end in the same environment, so neither is more to blame.
    alike = [_blamed_in(run) for run in runs if run.outcome == "no-go" and run.moved == smallest.moved]
    fewest = [names for names in alike if len(names) == len(_blamed_in(smallest))]
    blamed = [name for name in smallest.moved if any(name in names for names in fewest)]
    takes_all = all(_were_go(set(blamed) - {name}, runs) for name in blamed)
    # A run with all of the blamed that was go speaks of chance, and clears nothing.
    harmless = (run.moved for run in runs if run.outcome == "go" and not set(blamed) <= set(run.moved))
    no_goes = (run for run in runs if run.outcome == "no-go" and run.moved)
    return Blame(
        scenario=scenario,
        blamed=blamed,
        finding="alone" if len(blamed) == 1 else "together" if takes_all else "not-separated",
        along=[*(m for m in moves if m.name in smallest.moved and m.name not in blamed), *smallest.also],
        cleared=max(([n for n in each if n not in blamed] for each in harmless), key=len, default=[]),
        rest_is_no_go=any(set(blamed).isdisjoint(run.moved) for run in no_goes),
        cut_short=unless_ended if next_to_try(moves, runs) else None,
        moves=list(moves),
        runs=list(runs),
    )


def _smallest_no_go(runs: Sequence[BlameRun]) -> BlameRun:
    no_goes = (run for run in runs if run.outcome == "no-go" and run.moved)
    return min(no_goes, key=lambda run: (len(run.moved), len(_blamed_in(run))))


def _blamed_in(run: BlameRun) -> list[str]:
    return [name for name in run.moved if name in run.asked] or run.moved


def _were_go(names: set[str], runs: Sequence[BlameRun]) -> bool:
    return any(run.outcome == "go" and names <= set(run.moved) for run in runs)


def _parts(suspects: list[str]) -> Iterator[list[str]]:
    """Yield ever finer parts, and what each leaves. Packages come first, since they need no other build."""
    large = [[name] for name in (CODE, PYTHON, TORCH) if name in suspects]
    packages = [name for name in suspects if [name] not in large]
    size, parts = len(packages), [packages, *large]
    while True:
        yield from parts
        yield from ([name for name in suspects if name not in part] for part in parts)
        if size <= 1:
            return
        size = -(-size // 2)
        parts = [packages[start : start + size] for start in range(0, len(packages), size)]
