"""Run cells again for as long as a decision asks for it."""

from collections.abc import Callable, Iterable

from matrix.engine.runner import Runner
from matrix.upgrade.evidence import Request


def gather(runner: Runner, ask: Callable[[], Iterable[Request]]) -> bool:
    """Returns whether any cell got more attempts. A request that comes back unchanged is given up."""
    served: set[Request] = set()
    while requests := [each for each in dict.fromkeys(ask()) if each not in served]:
        first = min(each.manner for each in requests)
        runner.add_attempts(batch := [each for each in requests if each.manner is first])
        served.update(batch)
    stored = runner.folder.state.cells
    return any(len(stored[each.cell].attempts) > each.so_far for each in served if each.cell in stored)
