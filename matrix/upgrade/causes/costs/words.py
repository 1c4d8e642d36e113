"""What is said of the cause of a slowdown or of a growth of memory."""

from collections.abc import Sequence
from typing import Any

from matrix.core.text import counted, sentence
from matrix.store.decisions import Cost
from matrix.store.profiles import Setback
from matrix.upgrade.causes.costs.accounting import Account, Growth
from matrix.upgrade.pairs import Pair

_SETBACKS_SHOWN = 4


def not_found(cost: Cost, pair: Pair, why: str) -> dict[str, Any]:
    return {
        "kind": "unknown",
        "summary": f"{_change(cost, pair)} The cause was not found, since {why}.",
        "next_step": _look_further(cost),
    }


def not_profiled(cost: Cost, pair: Pair) -> dict[str, Any]:
    next_step = "Run `matrix qualify` to its end, which profiles both sides."
    return not_found(cost, pair, "the sides were not profiled") | {"next_step": next_step}


def accounted(cost: Cost, pair: Pair, account: Account, setbacks: Sequence[Setback]) -> dict[str, Any]:
    """Return the keys of the cause."""
    evidence = [
        _how(cost, pair, account),
        *(
            sentence(f"{_share(each, account)} is {_where(each)}: {_amount(each, cost)}")
            for each in account.named
        ),
        *(_setback(each, pair) for each in setbacks[:_SETBACKS_SHOWN]),
    ]
    if (more := len(setbacks) - _SETBACKS_SHOWN) > 0:
        evidence.append(f"There are {more} more new graph breaks and recompilations.")
    cure = _for_a_setback(setbacks[0]) if setbacks else None
    if not account.is_enough:
        why = (
            f"the calls that stand out account for {account.share:.0%} of it"
            if account.named
            else "no call accounts for it"
        )
        return not_found(cost, pair, why) | {"evidence": evidence, "next_step": cure or _look_further(cost)}
    first = account.named[0]
    site, others = first.site, len(account.named) - 1
    rest = f", and {account.share:.0%} with {counted(others, 'other place')}" if others else ""
    of_the_compiler = f", and it has a new {setbacks[0].kind} {_place(setbacks[0])}" if setbacks else ""
    growth = f"Of the growth, {_share(first, account)} is {_where(first)}{rest}{of_the_compiler}."
    return {
        "kind": "behaviour",
        "rank": account.rank,
        "call": site.call,
        "at": site.at,
        "module": site.module,
        "summary": f"{_change(cost, pair)} {growth}",
        "evidence": [*evidence, *([f"{site.at} is `{site.source}`."] if site.at and site.source else [])],
        "next_step": " ".join(filter(None, [_next_step(first, cost), cure])),
    }


def _change(cost: Cost, pair: Pair) -> str:
    how = "leaks memory" if cost.leak else "needs more memory" if cost.is_memory else "is slower"
    amounts = f"{cost.amount(cost.from_)} to {cost.amount(cost.to)}"
    return f"On torch {pair.new.torch}, {cost.scenario} {how}: its {cost.label} goes from {amounts}."


def _how(cost: Cost, pair: Pair, account: Account) -> str:
    steps = (
        f"{counted(account.steps, 'warm step')} of each side were profiled, at world size {cost.world_size}"
    )
    amount = f"{cost.amount(abs(account.seen))} {'less' if account.seen < 0 else 'more'}"
    if cost.is_memory:
        return f"{steps}. By those, the tensors of rank {account.rank} come to {amount} over the whole job."
    return (
        f"{steps}. In those, a typical step of rank {account.rank} took {amount} on torch {pair.new.torch}."
    )


def _share(growth: Growth, account: Account) -> str:
    return f"{growth.amount / account.change:.0%}"


def _amount(growth: Growth, cost: Cost) -> str:
    if _leaks(growth):
        return f"{cost.amount(growth.kept)} of each step is never freed"
    return f"{cost.amount(growth.amount)} more{'' if cost.is_memory else ' a step'}"


def _leaks(growth: Growth) -> bool:
    return growth.kept > 0.001 * growth.amount


def _where(growth: Growth) -> str:
    site = growth.site
    inside = f"in Python code of {site.package}, " if site.package else ""
    what = {
        "operator": f"in {site.call}",
        "waiting": f"waiting in the collective {site.call}",
        "outside": f"{inside}outside torch's operators",
    }[site.kind]
    module = f" in the module `{site.module}`" if site.module else ""
    place = f", {'at many lines and most ' if growth.elsewhere else ''}at {site.at}" if site.at else ""
    return f"{what}{place}{module}"


def _next_step(growth: Growth, cost: Cost) -> str:
    site = growth.site
    place = f" at {site.at}" if site.at else ""
    if site.kind == "waiting" and not cost.is_memory:
        return f"Compare the size and number of the collectives{place}: no rank's work explains the wait."
    if site.call == "torch.compile":
        return "Compare the sides under TORCH_LOGS=recompiles, since the target still compiles in warm steps."
    if site.kind == "outside":
        return f"Run a Python profiler, such as py-spy, over the code{place} on both sides."
    if _leaks(growth):
        return f"Find what holds on to the results of {site.call}{place}, and detach or release them."
    return f"Measure {site.call}{place} alone, with its backward pass, and then replace it or report it."


def _look_further(cost: Cost) -> str:
    if cost.is_memory:
        return "Look at what the job sets up before its steps, and at memory outside tensors, as with memray."
    return "Profile a longer stretch on both sides, as with py-spy, with the steps that save or evaluate."


def _place(setback: Setback) -> str:
    return f"at {setback.at}" if setback.at else f"in {setback.function}"


def _setback(setback: Setback, pair: Pair) -> str:
    what = "a new graph break" if setback.kind == "graph break" else counted(setback.count, setback.kind)
    than = "" if setback.kind == "graph break" else ", which is more than before"
    reason = f": {setback.reason}" if setback.reason else ""
    return sentence(f"Torch {pair.new.torch} has {what} {_place(setback)}{than}{reason}")


def _for_a_setback(setback: Setback) -> str:
    logs = "graph_breaks" if setback.kind == "graph break" else "recompiles"
    return f"Remove the {setback.kind} {_place(setback)}, of which TORCH_LOGS={logs} tells more."
