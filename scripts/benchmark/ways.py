"""The ways to run a cell that the benchmark compares."""

import itertools
import os
import socket
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from matrix.environments import builder, packages
from matrix.environments.cache import Cache
from matrix.environments.request import Extra, PackageSet, TorchRequest
from matrix.store.decisions import load_qualification
from matrix.store.folder import load_run
from matrix.store.results import CellResult

MATRIX = [sys.executable, "-m", "matrix"]
_folders = itertools.count()


@dataclass(frozen=True)
class Timed:
    seconds: float
    cells: list[CellResult]  # those that ran
    folder: Path


def seconds_of(command: list[str], check: bool = True) -> float:
    began = time.monotonic()
    subprocess.run(command, capture_output=True, check=check)
    return time.monotonic() - began


def run_command(scratch: Path, arguments: list[str]) -> tuple[list[str], Path]:
    out = scratch / f"run{next(_folders)}"
    return [*MATRIX, "run", "--address", "local", "--out", str(out), *arguments], out


def with_matrix(scratch: Path, *arguments: str) -> Timed:
    command, out = run_command(scratch, list(arguments))
    seconds = seconds_of(command, check=False)
    run = load_run(out)
    if run.exit_code() == 3:
        sys.exit(f"the run was incomplete:\n{subprocess.getoutput(' '.join([*MATRIX, 'report', str(out)]))}")
    return Timed(seconds, [cell for cell in run.cells if cell.verdict.ran], out)


def seconds_to_qualify(project: Path, out: Path, words: list[str], *right_answers: str) -> float:
    where = ["--project", str(project), "--address", "local", "--out", str(out)]
    seconds = seconds_of([*MATRIX, "qualify", *where, *words], check=False)
    if not (answer := load_qualification(out)) or answer.decision not in right_answers:
        sys.exit(f"the answer is not {' or '.join(right_answers)}: see `matrix report {out}`")
    return seconds


def ratio_in_words(rounds: list[tuple[float, float]]) -> str:
    """Of each round's second time to its first."""
    ratios = sorted(second / first for first, second in rounds)
    return f"{statistics.median(ratios):.2f}x ({ratios[0]:.2f} to {ratios[-1]:.2f} in {len(rounds)} rounds)"


@cache
def python_of(release: str) -> str:
    return builder.build(Cache(), TorchRequest(release, release, "auto"), None, None, print).python


def variables(release: str) -> dict[str, str]:
    own = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "MASTER_ADDR": "127.0.0.1"}
    own["PYTHONDONTWRITEBYTECODE"] = ""  # as for our ranks
    return {**os.environ, **own, "CONDA_PREFIX": str(Path(python_of(release)).parent.parent)}


def _with_package(release: str, package: str) -> dict[str, str]:
    request = TorchRequest(release, release, "auto")
    base = builder.build(Cache(), request, None, None, print)
    wanted = PackageSet((Extra(package),), for_a_job=True)
    layer = packages.install(Cache(), packages.Layer(base, request, wanted), None, None, {}, print)
    paths = {"PATH": f"{Path(base.python).parent}:{os.environ['PATH']}", "PYTHONPATH": layer.folder}
    return variables(release) | paths


def torchrun(
    release: str, world_size: int, words: list[str], package: str | None = None, **more_variables: str
) -> subprocess.CompletedProcess[str]:
    env = _with_package(release, package) if package else variables(release)
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        command = [python_of(release), "-m", "torch.distributed.run", f"--nproc-per-node={world_size}"]
        command += [f"--master-port={holder.getsockname()[1]}", "--monitor-interval=0.1", *words]
        return subprocess.run(command, env=env | more_variables, capture_output=True, text=True, timeout=1800)


def _torchrun_passes(script: Path, cell: CellResult) -> bool:
    return torchrun(cell.torch, cell.world_size, [str(script)]).returncode == 0


def with_torchrun(
    scripts: dict[str, Path], cells: list[CellResult], at_once: int
) -> tuple[float, list[bool]]:
    began = time.monotonic()
    with ThreadPoolExecutor(at_once) as pool:
        passed = list(pool.map(lambda cell: _torchrun_passes(scripts[cell.scenario], cell), cells))
    return time.monotonic() - began, passed


def in_a_shell(command: str, folder: Path, release: str, package: str = "pytest") -> float:
    """Seconds, with that torch and that package at hand."""
    env = _with_package(release, package)
    began = time.monotonic()
    subprocess.run(command, shell=True, cwd=folder, env=env, capture_output=True, check=True)
    return time.monotonic() - began


def with_bare_forks(script: Path, release: str, world_size: int, cells: int, at_once: int) -> list[float]:
    """Seconds a cell, of wall and of CPU time."""
    loop = Path(__file__).with_name("fork_loop.py")
    command = [python_of(release), str(loop), str(script), *map(str, (world_size, cells, at_once))]
    said = subprocess.check_output(command, env=variables(release), stderr=subprocess.DEVNULL)
    return [float(word) / cells for word in said.split()]
