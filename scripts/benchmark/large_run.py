"""What it costs to resume and to report a run of 100,000 cells."""

import contextlib
import json
import shutil
import subprocess
import time
from pathlib import Path

import psutil
from benchmark.ways import MATRIX, run_command

from matrix.spec import discovery
from matrix.store.folder import RESULTS
from matrix.store.journal import JOURNAL

SCENARIO = """\
title: large
args: ["{row}", "{column}"]
share_group: true
unsupported: [{exception: NotImplementedError}]
params: """
SCRIPT = """\
import sys
import ranks

def check():
    if sys.argv[2].endswith("0"):
        raise NotImplementedError(f"not row {sys.argv[1]}")

ranks.run(check)
"""
LOST = 200


def arguments_for(folder: Path, rows: int, release: str) -> list[str]:
    """Of a run with a hundred checks in each row."""
    folder.mkdir()
    params = json.dumps({"row": list(range(rows)), "column": list(range(100))})
    (folder / "scenario.yaml").write_text(SCENARIO + params)
    (folder / "repro.py").write_text(SCRIPT)
    (sweep,) = discovery.select(["sweep-p2p"])
    shutil.copy(sweep.bundle.folder / "ranks.py", folder)
    return [str(folder), "--torch", release, "--backend", "gloo", "--world-size", "2"]


def resume_and_report(scratch: Path, release: str) -> None:
    command, out = run_command(scratch, arguments_for(scratch / "large", 1000, release))
    print(f"large: 100,000 checks, of which a tenth are refused: {cost_of(command)}")
    _cut_short(out)
    print(f"  report, from the journal: {cost_of([*MATRIX, 'report', str(out)])}")
    print(f"  resume, with {LOST} to run: {cost_of([*MATRIX, 'run', '--resume', '--out', str(out)])}")
    for form in ("table", "json", "csv", "markdown", "junit", "html"):
        print(f"  report as {form}: {cost_of([*MATRIX, 'report', str(out), '--format', form])}")


def _cut_short(out: Path) -> None:
    (out / RESULTS).unlink()
    with (out / JOURNAL).open("r+b") as journal:
        journal.truncate(sum([len(line) for line in journal][:-LOST]))


def cost_of(command: list[str]) -> str:
    """Of the command's own process."""
    began, kilobytes = time.monotonic(), 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with contextlib.suppress(OSError, IndexError):
                status = Path(f"/proc/{process.pid}/status").read_text()
                kilobytes = int(status.split("VmHWM:")[1].split()[0])
            time.sleep(0.05)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return f"{time.monotonic() - began:.1f} s, {kilobytes >> 10} MB"
