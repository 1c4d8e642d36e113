"""What the operator sweep costs, and whether plain torchrun confirms what it finds."""

import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmark.ways import MATRIX, seconds_of, torchrun, with_matrix

from matrix.judging.endings import ending_of
from matrix.spec import discovery
from matrix.spec.expectations import Ending
from matrix.store.decisions import Qualification, load_qualification
from matrix.store.folder import load_run
from matrix.store.results import CellResult

SWEEP = "sweep-operators"


def against_a_plain_loop(scratch: Path, release: str) -> None:
    """A crash or an internal error can leave a loop stuck, so both run the operators that cause neither."""
    column = [SWEEP, "--torch", release, "--backend", "gloo", "--world-size", "2"]
    whole = with_matrix(scratch, *column)
    every = dict.fromkeys(cell.params["op"] for cell in whole.cells)
    print(f"operators: {len(whole.cells):,} checks of {len(every)} operators in {whole.seconds:.0f} s")
    ending_the_group = {cell.params["op"] for cell in whole.cells if not _leaves_the_group_usable(cell)}
    names = ",".join(name for name in every if name not in ending_the_group)
    ours = with_matrix(scratch, *column, "--param", f"op={names}")
    (sweep,) = discovery.select([SWEEP])
    words = [str(Path(__file__).with_name("operator_loop.py")), str(sweep.bundle.folder), names]
    began = time.monotonic()
    torchrun(release, 2, words, "expecttest", **sweep.definition.env).check_returncode()
    loop, count = time.monotonic() - began, len(ours.cells)
    print(f"  {count:,} of them, without {len(ending_the_group)} operators, in {ours.seconds:.0f} s")
    print(
        f"  {1000 * ours.seconds / count:.1f} ms each: {ours.seconds / loop:.2f}x a plain loop ({loop:.0f} s)"
    )


def _leaves_the_group_usable(cell: CellResult) -> bool:
    said = {rank.outcome and rank.outcome.message for rank in cell.attempts[0].ranks}
    return len(said) == 1 and ending_of(cell) in (Ending.PASS, Ending.REFUSED, Ending.WRONG)


def qualify_and_confirm(scratch: Path, old: str, new: str) -> int:
    """How many wrong answers their scripts do not show, and how many changes `old` has against itself."""
    upgrade, folder = _qualify(scratch, old, new)
    gating = {change.to.id for change in upgrade.changes if change.effect != "go"}
    wrong = [cell for cell in load_run(folder).cells if ending_of(cell) is Ending.WRONG]
    print("  newly wrong:", *sorted({cell.params["op"] for cell in wrong if cell.id in gating}))
    return _unconfirmed(folder, scratch / "scripts") + len(_qualify(scratch, old, old)[0].changes)


def _qualify(scratch: Path, old: str, new: str) -> tuple[Qualification, Path]:
    out = scratch / f"{old}-to-{new}"
    words = ["qualify", SWEEP, "--from", old, "--to", new, "--backend", "gloo", "--address", "local"]
    seconds = seconds_of([*MATRIX, *words, "--out", str(out)], check=False)
    found = load_qualification(out)
    assert found is not None
    print(f"findings: {old} to {new} in {seconds:.0f} s: {found.decision}")
    print(f"  {found.compared:,} pairs of checks, and {len(found.changes):,} changes", flush=True)
    return found, out


def _unconfirmed(run: Path, out: Path) -> int:
    words = ["findings", str(run), "--kind", "wrong", "--write", str(out), "--all"]
    subprocess.run([*MATRIX, *words], check=True, capture_output=True)
    scripts = sorted(out.glob("*.py"))
    with ThreadPoolExecutor(2) as pool:
        missed = [
            script.name for script, shows in zip(scripts, pool.map(_shows, scripts), strict=True) if not shows
        ]
    print(f"  {len(scripts) - len(missed)} of {len(scripts)} scripts show their wrong answer", *missed)
    return len(missed)


def _shows(script: Path) -> bool:
    text = script.read_text()
    release, size = (re.findall(each, text)[0] for each in (r"torch==([\d.]+)", r"--nproc_per_node=(\d+)"))
    ended = torchrun(release, int(size), [str(script)], "expecttest")
    return ended.returncode != 0 and "in assert_close" in ended.stderr
