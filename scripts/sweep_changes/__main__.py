"""List the seeded calls of torch whose results change from one release to the next.

Usage: python scripts/sweep_changes [--only GLOB] PYTHON PYTHON...

Each PYTHON has one release, oldest first; `matrix envs build` prints their paths. The calls are in cases.py.
A gap near 1e-7 in float32, or 1e-2 in bfloat16, is rounding. A larger one is worth a catalogue entry.
"""

import argparse
import itertools
import json
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

Outcome = list[float] | str  # the numbers, or the class of the error


def measure(python: str, only: str) -> Any:
    return json.loads(subprocess.check_output([python, Path(__file__).with_name("cases.py"), only]))


def difference(old: Outcome, new: Outcome) -> str | None:
    """Say how the outcomes differ. A call that the old release refused is in no job, so it is left out."""
    if isinstance(old, str):
        return None
    if isinstance(new, str):
        return f"now raises {new}"
    if len(old) != len(new):
        return f"{len(new)} values, and was {len(old)}"
    was, now = np.array(old), np.array(new)
    if np.array_equal(was, now, equal_nan=True):
        return None
    finite = np.isfinite(was) & np.isfinite(now)
    if not np.array_equal(was[~finite], now[~finite], equal_nan=True):
        return "other values are finite"
    return f"gap {np.abs(was[finite] - now[finite]).max() / np.abs([was[finite], now[finite]]).max():.0e}"


def report(sides: list[Any]) -> Iterator[str]:
    for old, new in itertools.pairwise(sides):
        yield f"{old['torch']} to {new['torch']}"
        for name, outcome in old["results"].items():
            if words := difference(outcome, new["results"][name]):
                yield f"  {name}: {words}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument(
        "--only", default="*", help="a glob for the names of the calls, such as 'scheduler *'"
    )
    parser.add_argument("pythons", nargs="+")
    arguments = parser.parse_args()
    for line in report([measure(python, arguments.only) for python in arguments.pythons]):
        print(line)
