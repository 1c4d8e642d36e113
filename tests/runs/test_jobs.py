"""The user's own job: a command or a module, in a copy of its project."""

import json
import re
import shlex

import pytest
from support import EPILOGUE, PRELUDE, contents, matrix, run, write_files, write_jobs

from matrix.core.observation import StopReason
from matrix.supervision.in_driver.clock import Clock
from matrix.supervision.orders import Heartbeat

TRAIN = f"""{PRELUDE}
import signal
how = sys.argv[1] if sys.argv[1:] else ""
print("rank", rank, "of", world_size, "read", open("data/tokens").read(), flush=True)
open(f"written-by-{{rank}}", "x").close()
if rank == 1 and how == "raise": raise ValueError("bad batch")
if rank == 1 and how == "crash": os.kill(os.getpid(), signal.SIGSEGV)
if rank == 1 and how == "hang": time.sleep(9999)
if how == "import": import helper
if how == "ignored": open("cache/index")
if how == "flood":
    for _ in range(150_000): print("x" * 1000)
{EPILOGUE}"""
SPAWN = """
import os, torch.distributed as dist, torch.multiprocessing as mp
def work(rank):
    dist.init_process_group("gloo", rank=rank, world_size=2)
    assert rank == 0, "only the second"
    dist.barrier()
if __name__ == "__main__":
    mp.start_processes(work, nprocs=2, start_method="fork")
"""
PROJECT = {
    "train.py": TRAIN,
    "pkg/__init__.py": "",
    "pkg/train.py": "from . import __name__ as package\n" + TRAIN,
    "spawn.py": SPAWN,
    "early.py": "import os, time\nassert os.environ['RANK'] == '0', 'before any group'\ntime.sleep(99)",
    "src/helper.py": "",
    "swallows.py": "import sys, traceback\ntry: {}[7]\nexcept KeyError: traceback.print_exc(); sys.exit(1)",
    "other/torch/__init__.py": "__version__ = '0.1'",
    "go.sh": '#!/bin/bash\nset -e\ncd "$(dirname "$0")"\nPYTHONPATH=src torchrun train.py "$@"\necho done',
    "data/tokens": "abc",
    "cache/index": "",
    ".gitignore": "data/\ncache/\n",
}
TORCHRUN = "torchrun --nproc-per-node {world_size} train.py"
JOBS = {
    "passes": {"command": TORCHRUN},
    "raises": {"command": "./go.sh raise"},
    "crashes": {"command": TORCHRUN, "args": "crash"},
    "hangs": {"command": TORCHRUN, "args": "hang", "timeout": 6},
    "early": {"command": "torchrun early.py"},
    "own-path": {"command": "./go.sh import"},
    "spawns": {"command": "python spawn.py; true"},
    "each-rank": {"command": "python train.py raise && echo never", "launch": "ranks"},
    "module": {"module": "pkg.train"},
    "floods": {"module": "pkg.train", "args": "flood"},
    "ignored": {"script": "train.py", "args": "ignored"},
    "variables": {"command": "env; echo port {master_port} {text}", "params": {"text": ["a; exit 7"]}},
    "no-program": {"command": "cd . && deepspeed train.py"},
    "no-module": {"command": "python -c 'import nowhere' | cat && python -c 'import absent'; exit 1"},
    "swallows": {"command": "torchrun swallows.py"},
    "other-torch": {"command": "cd other && python -c 'import torch'"},
}


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")
    project = write_files(folder / "my project", PROJECT)
    before = contents(project)
    write_jobs(project, folder / "s", {name: keys | {"link": "data"} for name, keys in JOBS.items()})
    finished = run(folder / "run", folder / "s")
    assert contents(project) == before
    return finished


@pytest.mark.slow
@pytest.mark.parametrize("name", ["passes", "own-path", "module", "floods"])
def test_it_trains_in_a_copy_of_its_own_with_its_data_linked(jobs, name):
    cell = jobs.cell(name)
    (attempt,) = cell["attempts"]
    assert (cell["verdict"], attempt["no_evidence"]) == ("passed", None), cell["cause"]
    assert [rank["rank"] for rank in attempt["ranks"]] == [0, 1]
    assert "abc" in jobs.log(cell, rank=1)
    assert len(jobs.log(cell)) < 600_000 and "numpy" in cell["build"]["packages"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "exception", "line"),
    [
        ("raises", "ValueError", "bad batch"),
        ("each-rank", "ValueError", "bad batch"),
        ("early", "AssertionError", "before any group"),
        ("spawns", "AssertionError", "only the second"),
    ],
)
def test_a_failure_names_the_guilty_rank_with_its_traceback(jobs, name, exception, line):
    cell = jobs.cell(name)
    cause, (first, second) = cell["cause"], cell["attempts"][0]["ranks"]
    assert (cell["verdict"], cause["rank"], cause["exception"]) == ("other-failure", 1, exception)
    assert line in cause["traceback"] and not second["outcome"]["echo"]
    assert name == "spawns" or first["outcome"] is None or first["outcome"]["echo"]


@pytest.mark.slow
def test_a_crash_has_its_rank_and_signal(jobs):
    cause = jobs.cell("crashes")["cause"]
    assert (cause["rank"], cause["signal"]) == (1, "SIGSEGV")


@pytest.mark.slow
def test_a_hang_shows_every_ranks_stack(jobs):
    cell = jobs.cell("hangs")
    first, second = cell["attempts"][0]["ranks"]
    assert (cell["cause"]["kind"], cell["cause"]["rank"]) == ("hang", 1)
    assert "barrier" in first["stack"] and "time.sleep(9999)" in second["stack"]


@pytest.mark.slow
def test_a_launcher_gets_a_port_and_no_variable_of_a_rank_and_a_value_stays_one_word(jobs):
    cell = jobs.cell("variables")
    names = set(re.findall(r"^(\w+)=", jobs.log(cell), re.M))
    assert not names & {"RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "TORCHELASTIC_RUN_ID"}
    assert re.search(r"^PET_MASTER_PORT=(\d+)$.*^port \1 a; exit 7$", jobs.log(cell), re.M | re.S)
    assert cell["verdict"] == "passed" and "no rank formed" in cell["attempts"][0]["no_evidence"]


@pytest.mark.slow
def test_what_is_missing_is_named(jobs):
    assert "deepspeed: command not found" in jobs.cell("no-program")["cause"]["message"]
    assert jobs.cell("no-module")["cause"]["message"] == "No module named 'absent'"
    swallowed = jobs.cell("swallows")["cause"]
    assert (swallowed["message"], swallowed["phase"]) == ("exited with code 1: KeyError: 7", "body")
    assert "give --link cache" in jobs.cell("ignored")["notes"][0]


@pytest.mark.slow
def test_a_job_that_brings_its_own_torch_has_not_tested_ours(jobs):
    cell = jobs.cell("other-torch")
    assert (cell["verdict"], cell["optional"]) == ("untested", False) and "imported torch 0.1" in cell[
        "reason"
    ]


@pytest.mark.slow
@pytest.mark.parametrize("form", ["markdown", "html", "junit", "csv"])
def test_every_report_shows_jobs(jobs, form):
    shown = matrix("report", jobs.folder, "--format", form)
    assert shown.returncode == 0 and "bad batch" in shown.stdout
    assert form != "markdown" or "PET_NPROC_PER_NODE=2 bash -c './go.sh raise'" in shown.stdout


def test_from_the_command_line_to_its_rerun_command(tmp_path):
    project = write_files(
        tmp_path / "project",
        PROJECT | {"slow.sh": "echo step 41 done; sleep 17; torchrun train.py import; exit 3"},
    )
    flags = ["--command", "MY_TOKEN=correct-horse bash slow.sh", "--link", "data", "--name", "mine"]
    first = run(project / "run", *flags, cwd=project, env={"PYTHONPATH": str(project / "src")})
    assert first.cell("mine")["cause"]["message"].startswith("exited with code 3")
    assert re.search(r"mine \(.*\), \d+:\d\d: step 41 done", first.process.stderr)
    assert not list(project.rglob("__pycache__"))
    stored = "".join(path.read_text() for path in first.folder.rglob("*") if path.is_file())
    assert "correct-horse" not in stored + first.process.stdout
    again = shlex.split(re.search(r"matrix run (.*)", first.process.stdout)[1])
    (planned,) = json.loads(matrix("plan", *again, "--format", "json", cwd=project).stdout)["cells"]
    assert planned["id"] == first.cell("mine")["id"]
    assert "give it again" in matrix("run", "--resume", "--out", first.folder).stderr


@pytest.mark.quick
def test_a_job_may_go_on_for_as_long_as_it_gets_on():
    def ending(beat):
        clock = Clock(3600, quiet_seconds=300)
        ticks = ((n, clock.tick(1, [beat(n)], failed=False, wrong_group=False)) for n in range(1, 9999))
        return next((second, ending) for second, ending in ticks if ending)

    def heartbeat(moved=False, printed=False):
        return Heartbeat(False, moved, False, 0, 0, (), ran=moved or printed, printed=printed)

    assert ending(lambda second: heartbeat(printed=second <= 2000 and second % 200 == 0)) == (
        2300,
        StopReason.HANG,
    )
    assert ending(lambda second: heartbeat(moved=True)) == (3600, StopReason.TIMEOUT)
