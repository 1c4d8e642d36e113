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

Ranks = list[dict[str, Any]]  # what each rank of the job `timed` says of itself


def _run(scratch: Path, release: str, watch: bool) -> Ranks:
    job = write_scenario(scratch, Case("timed"), release)
    flags = ["--torch", release, "--backend", "gloo", "--world-size", "2", *([] if watch else ["--no-watch"])]
    run = with_matrix(scratch, str(job), *flags)
    if bool(read_training(run.folder, run.cells[0].attempts[0])) is not watch:
        sys.exit(f"{run.folder}: the job {'was not' if watch else 'was'} watched")
    logs = sorted(run.folder.glob("logs/*/attempt1-rank*.log"))
    return [json.loads(log.read_text().partition("TIMED ")[2].splitlines()[0]) for log in logs]


def against_no_watch(scratch: Path, release: str) -> bool:
    """Return whether the numbers of a watched run equal those of one with --no-watch."""
    watched, unwatched = (_run(scratch, release, watch) for watch in (True, False))
    print("watching: the steps of one run, without and with it in turns")
    for name in watched[0]["seconds"]:
        steps = [*map(statistics.fmean, zip(*(rank["seconds"][name] for rank in watched), strict=True))]
        without, with_it = steps[1::2], steps[::2]
        ratio = intervals.ratio(without, with_it, 0.95)
        was, now = (1000 * statistics.geometric_mean(side) for side in (without, with_it))
        spread = f"95% interval {ratio.low:.3f} to {ratio.high:.3f}"
        print(f"  {name}: {was:.1f} ms and {now:.1f} ms, {ratio.value:.3f}x ({spread})")
    equal = {key: [r[key] for r in watched] == [r[key] for r in unwatched] for key in ("losses", "weights")}
    for key, is_equal in equal.items():
        print(f"  the {key} {'equal' if is_equal else 'DIFFER from'} those of a run with --no-watch")
    return all(equal.values())
