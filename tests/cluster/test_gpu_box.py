"""`ray start` on one box. Its four GPUs are logical: Ray hands out their numbers, and no device is used."""

import itertools
import json
import signal

import pytest
from machines import RAY_HAS_TOKENS, RAY_USES_A_TOKEN_THAT_IT_FINDS, Machine, built_torch, require
from support import TORCH, wait_until, write_scenario

from matrix.environments.cache import default_folder

RUN = f"matrix run --config box.yaml --torch {TORCH} --source conda"
CONFIG = "backends: [gloo, nccl, gloo-cuda, {name: gloo-pinned, backend: gloo, device: cpu, gpus: true}]"
ALL_GPUS = {"0", "1", "2", "3"}
# A child that outlives its rank shows whether a GPU is handed on before the last cell's processes are gone.
REPORT = """\
import fcntl, json, os, subprocess, time
visible = [gpu for gpu in os.environ["CUDA_VISIBLE_DEVICES"].split(",") if gpu]
own = visible[int(os.environ["LOCAL_RANK"]) :: int(os.environ["LOCAL_WORLD_SIZE"])]
locks = [open(f"/tmp/gpu-{gpu}", "w") for gpu in own]
for lock in locks:
    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
subprocess.Popen(["sleep", "1234"], pass_fds=[lock.fileno() for lock in locks], start_new_session=True)
print(json.dumps({"visible": visible, "own": own, "token": "RAY_AUTH_TOKEN" in os.environ}))
time.sleep(0.3)
"""
HOLD_TWO_GPUS = """\
import ray, time
ray.init(address="auto")
@ray.remote(num_gpus=2, num_cpus=0)
class Holder:
    def gpus(self):
        return ",".join(map(str, ray.get_gpu_ids()))
holder = Holder.remote()
print("holding", ray.get(holder.gpus.remote()), "now", flush=True)
time.sleep(900)
"""
WAIT_UNTIL_ALL_IS_FREE = """\
import ray, time
ray.init(address="auto")
while any(ray.available_resources().get(kind) != ray.cluster_resources()[kind] for kind in ("CPU", "GPU")):
    time.sleep(0.2)
"""


@pytest.fixture(scope="module")
def box(tmp_path_factory):
    require()
    built_torch()
    with Machine(tmp_path_factory.mktemp("box"), "head", MATRIX_CACHE_DIR=str(default_folder())) as machine:
        (machine.home / "box.yaml").write_text(CONFIG)
        (machine.home / "hold.py").write_text(HOLD_TWO_GPUS)
        (machine.home / "all_free.py").write_text(WAIT_UNTIL_ALL_IS_FREE)
        write_scenario(machine.home, "report", REPORT, prelude="")
        write_scenario(machine.home, "group", REPORT + "dist.barrier()")
        write_scenario(machine.home, "wide", REPORT, prelude="", requires={"gpus_per_rank": 4})
        write_scenario(machine.home, "endless", REPORT + "time.sleep(900)", prelude="", timeout=900)
        if not RAY_USES_A_TOKEN_THAT_IT_FINDS:
            machine.variables["RAY_AUTH_MODE"] = "token"
        if RAY_HAS_TOKENS:
            machine.run("ray get-auth-token --generate")
        machine.run("ray start --head --num-gpus=4 --num-cpus=2 --disable-usage-stats")
        yield machine


def reports(run, cell):
    logs = [run.log(cell, rank) for rank in range(cell["world_size"])]
    return [json.loads(line) for log in logs for line in log.splitlines() if line.startswith('{"visible"')]


def assert_all_is_given_back(box):
    box.run("timeout 300 python all_free.py")
    wait_until(lambda: not [line for line in box.commands() if "sleep 1234" in line or "matrix_rank" in line])


@pytest.fixture(scope="module")
def first_run(box):
    backends = "--backend gloo,gloo-pinned,nccl,gloo-cuda"
    return box.results(box.run(f"{RUN} group wide {backends} --world-size 1,2,8 --out first"), "first")


def test_it_finds_the_running_cluster(first_run, box):
    assert (
        f"running on the Ray cluster at {box.address}:6379 (1 node, 2 CPUs, 4 GPUs)"
        in first_run.process.stdout
    )


@pytest.mark.parametrize("world_size", [1, 2])
def test_each_rank_sees_its_groups_gpus_and_owns_the_one_at_its_local_rank(first_run, world_size):
    cell = first_run.cell("group", backend="gloo-pinned", world_size=world_size)
    assert cell["verdict"] == "passed"
    recorded = [rank["gpus"] for rank in cell["attempts"][0]["ranks"]]
    group = list(itertools.chain(*recorded))
    assert len(set(group) & ALL_GPUS) == world_size
    assert reports(first_run, cell) == [{"visible": group, "own": own, "token": False} for own in recorded]


def test_one_rank_can_have_four_gpus(first_run):
    (report,) = reports(first_run, first_run.cell("wide", backend="gloo-pinned", world_size=1))
    assert report["own"] == sorted(ALL_GPUS)


def test_cpu_cells_see_no_gpu(first_run):
    cell = first_run.cell("group", backend="gloo", world_size=2)
    assert [report["visible"] for report in reports(first_run, cell)] == [[], []]


def test_a_cell_that_can_never_fit_says_what_it_needs(first_run):
    for scenario, world_size in (("wide", 2), ("group", 8)):
        cell = first_run.cell(scenario, backend="gloo-pinned", world_size=world_size)
        assert (cell["verdict"], cell["reason"]) == ("untested", "needs 8 GPUs, has 4")


@pytest.mark.parametrize(("backend", "lack"), [("nccl", "no nccl"), ("gloo-cuda", "no CUDA")])
def test_cuda_cells_are_untested_without_a_device(first_run, backend, lack):
    cell = first_run.cell("group", backend=backend, world_size=2)
    assert cell["verdict"] == "untested" and lack in cell["reason"]


@pytest.mark.slow
def test_two_runs_share_the_gpus_without_overlap_or_deadlock(box):
    command = f"{RUN} report --backend gloo-pinned --world-size 1,2,3,4 --repeat 2"
    jobs = {out: box.start(f"{command} --out {out}") for out in ("one", "two")}
    for out, job in jobs.items():
        assert [cell["verdict"] for cell in box.results(job.wait(), out).cells] == ["passed"] * 4
    assert_all_is_given_back(box)


@pytest.mark.slow
def test_gpus_of_another_job_are_left_alone_and_waited_for(box):
    other = box.start("python hold.py")
    try:
        other.wait_for_text(" now")
        taken = set(other.output.partition("holding ")[2].split()[0].split(","))
        job = box.start(f"{RUN} report --backend gloo-pinned --world-size 2,4 --out shared")
        job.wait_for_text("waiting for GPUs that other jobs hold")
        job.wait_for(lambda: list(box.home.glob("shared/logs/**/*.log")))  # the small cell went ahead
    finally:
        other.signal(signal.SIGKILL)
    run = box.results(job.wait(), "shared")
    assert set(reports(run, run.cell("report", world_size=2))[0]["visible"]) == ALL_GPUS - taken
    assert run.cell("report", world_size=4)["verdict"] == "passed"


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=lambda number: number.name)
def test_a_stopped_run_gives_everything_back(box, number):
    job = box.start(f"{RUN} endless --backend gloo,gloo-pinned --world-size 1")
    job.wait_for(lambda: box.commands().count("sleep 1234") == 2)
    job.signal(number)
    assert job.wait().returncode == (130 if number == signal.SIGINT else -number)
    assert_all_is_given_back(box)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "advice"),
    [
        (f"{RUN} --address 127.0.0.1:9", "no Ray answers at 127.0.0.1:9"),
        (f"{RUN} --address 127.0.0.1:8265", "something else listens there"),
        (f"mkdir -p /tmp/guest && HOME=/tmp/guest {RUN}", "Copy ~/.ray/auth_token"),
        (f"RAY_AUTH_TOKEN=mistyped {RUN}", "Copy ~/.ray/auth_token"),
        (
            'python -c \'import ray, runpy; ray.__version__ = "2.99.0"; runpy.run_module("matrix")\' '
            + RUN.removeprefix("matrix "),
            "To mend it:",
        ),
        (f"{RUN} --min-nodes 2 --wait-for-nodes 1", "the run is to have 2 nodes"),
    ],
    ids=["closed port", "dashboard port", "no token", "wrong token", "other Ray", "too few nodes"],
)
def test_a_cluster_that_cannot_be_used_gets_advice(box, command, advice):
    if "auth_token" in advice and not RAY_HAS_TOKENS:
        pytest.skip("this Ray has no tokens")
    process = box.run(f"{command} report --backend gloo --world-size 1", check=False)
    assert process.returncode == 3 and advice in process.stdout, process.stdout
    assert "Traceback" not in process.stdout


@pytest.mark.slow
def test_the_leftovers_of_a_dead_cluster_do_not_stop_an_embedded_run(box, tmp_path):
    with Machine(tmp_path, "head", **box.variables) as rebooted:
        (rebooted.folder / "ray").mkdir()
        for leftover in ("ray/ray_current_cluster", "home/box.yaml"):
            (rebooted.folder / leftover).write_text((box.folder / leftover).read_text())
        write_scenario(rebooted.home, "report", REPORT, prelude="")
        command = f"{RUN} report --backend gloo --world-size 1"
        assert "no cluster runs here" in rebooted.run(f"{command} --address auto", check=False).stdout
        assert "running on an embedded Ray" in rebooted.run(command).stdout
