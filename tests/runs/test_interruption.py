"""Nothing lost, nothing left: signals, resuming, a full disk."""

import contextlib
import itertools
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import uuid

import psutil
import pytest
from support import COMMAND, TORCH, environment, matrix, run, wait_until, write_scenario

BLOCKS_ONCE = """
import subprocess
if not os.path.exists(sys.argv[1]):
    subprocess.run("setsid sh -c 'sleep 900 &'", shell=True)
    dist.barrier()
    with open(sys.argv[1] + ".new", "w") as note: note.write(os.environ["MATRIX_TMPDIR"])
    if rank == 0: os.rename(sys.argv[1] + ".new", sys.argv[1])
    time.sleep(900)
"""


def processes_marked(mark):
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get("TEST_MARK") == mark and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def report(folder):
    return {
        cell["scenario"]: cell
        for cell in json.loads(matrix("report", folder, "--format", "json").stdout)["cells"]
    }


@pytest.mark.parametrize(
    "number",
    [signal.SIGINT, *(pytest.param(n, marks=pytest.mark.slow) for n in (signal.SIGTERM, signal.SIGKILL))],
)
def test_a_stopped_run_keeps_its_cells_leaves_nothing_and_resumes(tmp_path, number):
    scenarios, out, blocked, mark = tmp_path / "s", tmp_path / "run", tmp_path / "blocked", uuid.uuid4().hex
    write_scenario(scenarios, "kept", "dist.barrier()")
    edited = write_scenario(scenarios, "edited", "dist.barrier()")
    write_scenario(scenarios, "blocks", BLOCKS_ONCE, args=[str(blocked)], timeout=900)
    arguments = ["run", scenarios, "--torch", TORCH, "--backend", "gloo", "--world-size", "2", "--out", out]
    with subprocess.Popen(
        [*COMMAND, *arguments], env=environment(TEST_MARK=mark), start_new_session=True
    ) as driver:
        try:
            wait_until(lambda: blocked.exists() and (out / "journal.jsonl").read_text().count('{"cell"') == 2)
            assert processes_marked(mark)
            second = matrix("run", "--resume", "--out", out)
            assert second.returncode == 2 and "another run" in second.stderr
            # A terminal sends Ctrl-C to the whole process group.
            (os.killpg if number == signal.SIGINT else os.kill)(driver.pid, number)
            assert driver.wait(120) == (-9 if number == signal.SIGKILL else 130)
        finally:
            driver.kill()
    wait_until(lambda: not processes_marked(mark), 120)
    assert not os.path.exists(os.path.dirname(os.path.dirname(blocked.read_text())))
    before = report(out)
    assert (before["kept"]["verdict"], before["blocks"]["verdict"]) == ("passed", "untested")
    assert matrix(*arguments).returncode == 2

    (edited / "repro.py").write_text("raise SystemExit(4)")
    assert matrix("run", "--resume", "--out", out).returncode == 1
    after = report(out)
    assert after["kept"] == before["kept"]
    assert (after["blocks"]["verdict"], after["edited"]["verdict"]) == ("passed", "other-failure")


@pytest.fixture(scope="module")
def endless(tmp_path_factory):
    folder = write_scenario(
        tmp_path_factory.mktemp("endless"), "s", "dist.barrier()", params={"n": list(range(9000))}
    )
    matrix("envs", "build", folder, "--torch", TORCH)
    return folder


# Most are in the first seconds, in which Ray and then its workers start.
MOMENTS = [0.4, 0.8, 1.1, 1.4, 1.7, 2.0, 2.3, 2.6, 2.9, 3.2, 3.6, 4.0, 4.5, 5, 6, 8, 11, 15]
WAYS = [
    (os.killpg, signal.SIGINT),
    (os.kill, signal.SIGTERM),
    (os.killpg, signal.SIGTERM),
    (os.kill, signal.SIGKILL),
]


@pytest.mark.slow
@pytest.mark.parametrize(("seconds", "way"), list(zip(MOMENTS, itertools.cycle(WAYS))), ids=map(str, MOMENTS))
def test_a_stop_at_any_moment_leaves_nothing(endless, tmp_path, seconds, way):
    (send, number), mark = way, uuid.uuid4().hex
    arguments = [
        "run",
        endless,
        "--torch",
        TORCH,
        "--backend",
        "gloo",
        "--world-size",
        "4",
        "--out",
        tmp_path,
    ]
    with (
        tempfile.TemporaryDirectory(prefix="", dir="/tmp") as scratch,  # short, or it would not be used
        subprocess.Popen(
            [*COMMAND, *arguments], env=environment(TEST_MARK=mark, TMPDIR=scratch), start_new_session=True
        ) as driver,
    ):
        try:
            time.sleep(seconds)
            if seconds >= 6:  # these are meant to strike among running cells, on a busy machine too
                wait_until(lambda: list(tmp_path.glob("logs/*")))
            send(driver.pid, number)
            # Before Python has started, the signal itself ends it.
            assert driver.wait(120) in (130, -number)
        finally:
            driver.kill()
        # Far less than the minute for which a worker would look for its raylet.
        wait_until(lambda: not processes_marked(mark) and not os.listdir(scratch), 15)


STOPPED_IN_A_FINALIZER = """
import click, signal, sys, time
from matrix.cli.main import invoke

class Garbage:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

class Faulty:
    def __del__(self):
        raise KeyError("still shown")

@click.command()
def work():
    Faulty()
    Garbage()
    time.sleep(20)

sys.exit(invoke([], work))
"""


@pytest.mark.quick
def test_a_stop_that_strikes_where_python_discards_exceptions_still_stops():
    ended = subprocess.run([sys.executable, "-c", STOPPED_IN_A_FINALIZER], capture_output=True, text=True)
    assert ended.returncode == 130
    assert "still shown" in ended.stderr and "KeyboardInterrupt" not in ended.stderr


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=400k", "none", disk], capture_output=True
    ).returncode:
        pytest.skip("mounting a small disk needs root")
    yield disk
    subprocess.run(["umount", "-l", disk], check=True)


@pytest.mark.slow
def test_a_full_disk_stops_the_run_and_loses_nothing(tmp_path, small_disk):
    write_scenario(tmp_path, "talks", "print('x' * 100_000)", params={"n": list(range(8))})
    out = small_disk / "run"
    axes = ["--torch", TORCH, "--backend", "gloo", "--world-size", 1]
    stopped = matrix("run", tmp_path / "talks", *axes, "--out", out)
    assert stopped.returncode == 3 and "No space left" in stopped.stderr and "Traceback" not in stopped.stderr
    cells = json.loads(matrix("report", out, "--format", "json").stdout)["cells"]
    assert {cell["verdict"] for cell in cells} == {"passed", "untested"}

    subprocess.run(["mount", "-o", "remount,size=20m", small_disk], check=True)
    assert [cell["verdict"] for cell in run(out, "--resume", world_size=1).cells] == ["passed"] * 8


def test_a_build_checks_the_disk_first(small_disk):
    refused = matrix(
        "envs", "build", "leaf-all-gather", "--torch", TORCH, env={"MATRIX_CACHE_DIR": str(small_disk)}
    )
    assert refused.returncode == 3 and "MB free" in refused.stderr
    assert not list(small_disk.glob("envs/*"))


@pytest.mark.quick
def test_a_stop_in_the_middle_of_an_import_exits_with_130(tmp_path):
    (tmp_path / "tabulate.py").write_text("exec('raise KeyboardInterrupt')")  # as inside a dataclass
    assert subprocess.run([*COMMAND, "plan"], env=environment(PYTHONPATH=str(tmp_path))).returncode == 130
