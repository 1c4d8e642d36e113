"""Stored results made by hand, for tests of the pure parts that read them."""

from matrix.core.verdicts import Verdict
from matrix.store.results import Attempt, Cause, CellResult, Run
from matrix.upgrade.decision import assess


def cell(verdict, scenario="bug", torch="2.7.1", backend="gloo", world_size=2, message="boom", **keys):
    verdict = Verdict(verdict)
    cause = (
        Cause(rank=0, kind="exception", exception="RuntimeError", message=message) if verdict.fails else None
    )
    attempts = [Attempt(verdict=verdict, seconds=0.1, fresh=True, cause=cause)] if verdict.ran else []
    defaults = {
        "id": f"{scenario}-{torch}-{backend}-{world_size}",
        "torch_version": torch if verdict.ran else None,
        "cause": cause,
        "attempts": attempts,
    }
    return CellResult(
        scenario=scenario,
        torch=torch,
        backend=backend,
        world_size=world_size,
        verdict=verdict,
        **defaults | keys,
    )


def run_of(*cells, **keys):
    return Run(cells=list(cells), **keys)


def qualify(*arguments):
    return assess(*arguments).qualification
