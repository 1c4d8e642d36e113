"""How many of the operators that `--deep` shows to regress the default depth finds."""

import itertools
from pathlib import Path

from benchmark.operators import SWEEP
from benchmark.ways import with_matrix

from matrix.core.place import Params
from matrix.store.results import CellResult
from matrix.upgrade.verdict_change import classify

RELEASES = ("2.9.1", "2.10.0", "2.13.0")
Checks = dict[Params, CellResult]


def default_against_deep(scratch: Path, operators: list[str]) -> None:
    """Each release is set against the next. No `operators` means all."""
    only = [f"--param=op={','.join(operators)}"] if operators else []
    default = {release: _checks(scratch, release, *only) for release in RELEASES}
    deep = {release: _checks(scratch, release, *only, "--deep") for release in RELEASES}
    for old, new in itertools.pairwise(RELEASES):
        regressed, found = (_regressed(depth[old], depth[new]) for depth in (deep, default))
        print(f"depth: {old} to {new}, with {len(default[new]):,} checks against {len(deep[new]):,}")
        print(f"  the default finds {len(regressed & found)} of {len(regressed)} operators that regress")
        print("  missed:", *sorted(regressed - found) or ["none"])


def _checks(scratch: Path, release: str, *words: str) -> Checks:
    run = with_matrix(scratch, SWEEP, "--torch", release, "--backend", "gloo", "--world-size", "2", *words)
    return {Params(cell.params): cell for cell in run.cells if "op" in cell.params}


def _regressed(old: Checks, new: Checks) -> set[str]:
    """The operators with a check that would block the upgrade."""
    return {key["op"] for key in old.keys() & new.keys() if classify(old[key], new[key]).effect == "no-go"}
