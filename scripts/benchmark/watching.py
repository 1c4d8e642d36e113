"""What watching the training costs a job, and whether it changes any of its numbers."""

import json
import statistics
import sys
from pathlib import Path
from typing import Any

from benchmark.training import Case, write_scenario
from benchmark.ways import with_matrix

from matrix.store.training import read_training
from matrix.upgrade.statistics import intervals

_ROUNDS = 12
Ranks = list[dict[str, Any]]  # what each rank of the job `timed` says of itself


def _run(scratch: Path, release: str, watch: bool) -> Ranks:
    job = write_scenario(scratch, Case("timed"), release)
    flags = ["--torch", release, "--backend", "gloo", "--world-size", "2", *([] if watch else ["--no-watch"])]
    run = with_matrix(scratch, str(job), *flags)
    if bool(read_training(run.folder, run.cells[0].attempts[0])) is not watch:
        sys.exit(f"{run.folder}: the job {'was not' if watch else 'was'} watched")
    logs = sorted(run.folder.glob("logs/*/attempt1-rank*.log"))
    return [json.loads(log.read_text().partition("TIMED ")[2].splitlines()[0]) for log in logs]


def against_no_watch(scratch: Path, release: str, rounds: int = _ROUNDS) -> bool:
    """Return whether the numbers of all runs are equal."""
    runs: dict[bool, list[Ranks]] = {False: [], True: []}
    for number in range(rounds):
        for watch in (False, True) if number % 2 else (True, False):
            runs[watch].append(_run(scratch, release, watch))
    print(f"watching: a step without and with it, over {rounds} rounds in turns")
    for name in runs[True][0][0]["seconds"]:
        plain, watched = (
            [statistics.fmean(rank["seconds"][name] for rank in run) for run in runs[watch]]
            for watch in (False, True)
        )
        ratio = intervals.ratio(plain, watched, 0.95)
        was, now = (1000 * statistics.geometric_mean(side) for side in (plain, watched))
        spread = f"95% interval {ratio.low:.3f} to {ratio.high:.3f}"
        print(f"  {name}: {was:.1f} ms and {now:.1f} ms, {ratio.value:.3f}x ({spread})")
    everything = runs[False] + runs[True]
    equal = {
        key: len({json.dumps([rank[key] for rank in run]) for run in everything}) == 1
        for key in ("losses", "weights")
    }
    for key, is_equal in equal.items():
        print(f"  the {key} {'are equal bit for bit' if is_equal else 'DIFFER'} in {len(everything)} runs")
    return all(equal.values())
