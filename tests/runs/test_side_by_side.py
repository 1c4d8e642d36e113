"""Cells of jobs run at once, unless they are seen to need the same port, file or memory."""

import os
import subprocess

import pytest
from doubles import gpus, run_without_ray
from support import (
    COMMAND,
    NEW_TORCH,
    TORCH,
    environment,
    qualified,
    run,
    wait_until,
    write_files,
    write_scenario,
)

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="each job needs a core")

# It ends only once that many ranks are in it together.
MEETS = """
    place, wanted = sys.argv[1], int(sys.argv[2])
    open(f"{place}/{os.getpid()}.here", "w").close()
    deadline = time.monotonic() + 240
    while sum(name.endswith(".here") for name in os.listdir(place)) < wanted:
        assert time.monotonic() < deadline, "nobody came"
        time.sleep(0.05)
"""
# Its port is in no source, and it holds it until the other side has had to give way.
ON_A_FIXED_PORT = """
    import os, sys, time, torch.distributed as dist
    place, port = sys.argv[1:]
    open(f"{place}/{os.getpid()}.started", "w").close()
    dist.init_process_group("gloo", f"tcp://127.0.0.1:{port}", rank=0, world_size=1)
    open(f"{place}/holding", "w").close()
    while not os.path.exists(f"{place}/release"):
        time.sleep(0.05)
    dist.destroy_process_group()
"""
# The first two meet, and one of them finds the other's file.
SHARES_A_FILE = f"""{MEETS}
    os.close(os.open(f"{{place}}/output", os.O_CREAT | os.O_EXCL))
    time.sleep(3)
    os.remove(f"{{place}}/output")
"""
WRITES_TO_ITS_LINK = """
    with open("data/log", "a", buffering=1) as log:
        print("began", file=log)
        time.sleep(2)
        print("ended", file=log)
"""


def job(folder, code, *arguments, **keys):
    return write_scenario(folder, "job", code, project=".", args=list(map(str, arguments)), **keys)


def test_the_sides_of_a_job_run_at_once_if_each_has_a_core(tmp_path):
    finished, answer = qualified(tmp_path / "run", job(tmp_path, MEETS, tmp_path, 2), world_size=1)
    assert answer["decision"] == "go"
    assert [len(cell["attempts"]) for cell in finished.cells] == [1, 1]


def test_four_cells_of_two_gpus_run_at_once_on_eight(tmp_path):
    """The GPUs are logical, and the ranks leave out torch, so that eight of them start quickly."""
    config = "backends: [{name: pinned, backend: gloo, device: cpu, gpus: true}]"
    write_files(tmp_path, {"config.yaml": config})
    keys = {"prelude": "import os, sys, time\n", "params": {"n": [1, 2, 3, 4]}, "needs_group": False}
    arguments = [job(tmp_path, MEETS, tmp_path, 8, **keys), "--config", tmp_path / "config.yaml"]
    cells = run(tmp_path / "run", *arguments, backend="pinned", env=gpus(8)).cells
    assert [(cell["verdict"], len(cell["attempts"])) for cell in cells] == [("passed", 1)] * 4
    taken = [gpu for cell in cells for rank in cell["attempts"][0]["ranks"] for gpu in rank["gpus"]]
    assert sorted(taken) == list("01234567")


class Run:
    def __init__(self, folder, name, scenario, torch=TORCH):
        self._log = folder / f"{name}.log"
        axes = ["--torch", torch, "--backend", "gloo", "--world-size", "1", "--out", folder / name]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*COMMAND, "run", scenario, *axes], env=environment(), stdout=log, stderr=log
            )

    @property
    def output(self):
        return self._log.read_text()


@pytest.fixture
def start(tmp_path):
    runs = []
    yield lambda *arguments: runs.append(Run(tmp_path, *arguments)) or runs[-1]
    for each in runs:
        each.process.kill()
        each.process.wait()


@pytest.mark.slow
def test_a_run_waits_for_another_only_if_both_need_one_port(tmp_path, start):
    def on_port(name, port):
        keys = f"title: t\nproject: .\ncommand: python train.py {tmp_path / name} {port}"
        return write_files(tmp_path / name, {"train.py": ON_A_FIXED_PORT, "scenario.yaml": keys})

    holder = start("first", holding := on_port("holds", 29641))
    wait_until((holding / "holding").exists)
    rivals = [on_port("other-port", 29642), on_port("same-port", 29641)]
    for each in rivals:
        (each / "release").touch()
    unrelated, rival = (start(f"{each.name}-run", each) for each in rivals)
    assert unrelated.process.wait(600) == 0 and "waiting" not in unrelated.output
    wait_until(
        lambda: f"waiting for port 29641, behind holds of process {holder.process.pid}" in rival.output
    )
    (holding / "release").touch()
    assert (holder.process.wait(600), rival.process.wait(600)) == (0, 0)
    assert "1 cell: 1 finished" in rival.output


def test_sides_that_fix_one_port_take_turns_at_it(tmp_path, start):
    keys = f"title: t\nproject: .\ncommand: python train.py {tmp_path} 29643"
    folder = write_files(tmp_path / "job", {"train.py": ON_A_FIXED_PORT, "scenario.yaml": keys})
    both = start("run", folder, f"{TORCH},{NEW_TORCH}")
    wait_until(lambda: len(pids := list(tmp_path.glob("*.started"))) == 2 and not all(map(is_alive, pids)))
    (tmp_path / "release").touch()
    assert both.process.wait(600) == 0 and "2 cells: 2 finished" in both.output
    assert len(list(tmp_path.glob("*.started"))) == 3


def is_alive(mark):
    return os.path.exists(f"/proc/{mark.stem}")


@pytest.mark.slow
def test_a_failure_that_only_the_other_side_causes_is_no_regression(tmp_path):
    _, answer = qualified(tmp_path / "run", job(tmp_path, SHARES_A_FILE, tmp_path, 2), world_size=1)
    assert answer["decision"] == "go"
    (warning,) = [each for each in answer["warnings"] if "beside another cell" in each]
    assert "--jobs-at-once 1" in warning and "FileExistsError" in warning


@pytest.mark.slow
def test_a_job_that_writes_to_a_linked_path_never_runs_beside_itself(tmp_path):
    scenario = job(tmp_path, WRITES_TO_ITS_LINK, link=["data"])
    write_files(scenario, {"data/log": ""})
    run(tmp_path / "run", scenario, "--repeat", 2, torch=f"{TORCH},{NEW_TORCH}", world_size=1)
    assert (scenario / "data/log").read_text().split() == ["began", "ended"] * 4


@pytest.mark.slow
def test_the_later_of_two_jobs_gives_way_when_memory_is_short(tmp_path, monkeypatch):
    monkeypatch.setattr("matrix.supervision.in_slot.rank._SHORT_OF_MEMORY_PERCENT", 0)
    code = WRITES_TO_ITS_LINK.replace("data/log", str(tmp_path / "log"))
    axes = {"torch": [TORCH], "backends": ["gloo"], "world_sizes": [1], "out": str(tmp_path / "run")}
    finished = run_without_ray(scenarios=[str(job(tmp_path, code, params={"n": [1, 2]}))], **axes)
    assert [[each.verdict.fails for each in cell.attempts] for cell in finished.cells] == [[False]] * 2
    assert (tmp_path / "log").read_text().split() == ["began", "ended"] * 2


def test_a_daemon_that_has_closed_our_line_can_still_bind(tmp_path):
    code = """
        import socket
        if not (child := os.fork()):
            os.closerange(3, 1024)
            socket.create_server(("127.0.0.1", 29644)).close()
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
    """
    (cell,) = run(tmp_path / "run", job(tmp_path, code), "--timeout", 60, world_size=1).cells
    assert cell["verdict"] == "passed"
