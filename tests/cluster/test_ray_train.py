"""Jobs of Ray Train on the CPU. Each starts a Ray of its own, so they run on a machine with no route out."""

import json
import subprocess
from importlib.metadata import version

import pytest
from machines import HOME, Machine, built_torch, require
from support import NEW_TORCH, TORCH, matrix, write_files, write_jobs
from uv import find_uv_bin

from matrix.environments.cache import default_folder

TRAIN = """
    import os, signal, sys, time
    import ray, ray.train.torch, torch

    how = sys.argv[1]

    def train():
        torch.manual_seed(0)
        model = ray.train.torch.prepare_model(torch.nn.Linear(3, 1))
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for step in range(8):
            if step == 4 and ray.train.get_context().get_world_rank() == 1:
                if how == "raises":
                    raise ValueError("bad batch")
                if how == "is-killed":
                    os.kill(os.getpid(), signal.SIGKILL)
                if how == "hangs":
                    time.sleep(99999)
            optimizer.zero_grad()
            model(torch.full((2, 3), step / 8)).square().mean().backward()
            optimizer.step()

    ray.init(address="local", num_cpus=3, include_dashboard=False, object_store_memory=100 << 20)
    scaling = ray.train.ScalingConfig(num_workers=int(sys.argv[2]))
    try:
        ray.train.torch.TorchTrainer(train, scaling_config=scaling).fit()
    except Exception:
        pass  # so that only the workers can tell
"""
PATIENCE = {"RAY_raylet_start_wait_time_s": "600", "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "600"}
JOB = {
    "command": "python train.py {how} {world_size}",
    "env": PATIENCE
    | {
        "PYTHONPATH": f"{HOME}/site-packages",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "disabled",
    },
}
AXES = "--source conda --backend gloo"


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    require()
    folder = tmp_path_factory.mktemp("train")
    with Machine(folder, "head", MATRIX_CACHE_DIR=str(default_folder())) as machine:
        write_files(machine.home, {"project/train.py": TRAIN})
        where = ["--python", built_torch().python, "--target", machine.home / "site-packages"]
        needs = ["--quiet", "--compile-bytecode", f"ray[train]=={version('ray')}"]
        subprocess.run(
            [find_uv_bin(), "pip", "install", *where, *needs], check=True
        )  # the host has a network
        yield machine


def ran(machine, name, command, ways, flags="", **variables):
    keys = JOB | {"params": {"how": ways}, "env": JOB["env"] | variables}
    write_jobs("../project", machine.home, {name: keys})
    sides = f"--torch {TORCH}" if command == "run" else f"--from {TORCH} --to {NEW_TORCH}"
    built = matrix("envs", "build", name, *f"{sides} {AXES}".split(), cwd=machine.home)
    assert built.returncode == 0, built.stderr
    process = machine.run(f"matrix {command} {name} {sides} {AXES} {flags} --out {name}-run", check=False)
    return machine.results(process, f"{name}-run")


@pytest.mark.slow
def test_a_worker_that_ray_ends_has_passed_if_its_training_returned(machine):
    (cell,) = (finished := ran(machine, "plain", "run", ["trains"], "--world-size 2")).cells
    assert cell["verdict"] == "passed", finished.process.stdout
    (attempt,) = cell["attempts"]
    assert [rank["rank"] for rank in attempt["ranks"]] == [0, 1]
    assert attempt["work"]["counts"]["optimizer_steps"] == 16


@pytest.mark.frameworks
@pytest.mark.parametrize("is_version_2", ["0", "1"])
def test_one_that_raised_or_was_killed_has_not(machine, is_version_2):
    ways, variables = ["trains", "raises", "is-killed"], {"RAY_TRAIN_V2_ENABLED": is_version_2}
    finished = ran(machine, f"version{is_version_2}", "run", ways, "--world-size 2", **variables)
    assert [cell["verdict"] for cell in finished.cells] == ["passed", "other-failure", "other-failure"]
    _, raises, killed = (cell["cause"] for cell in finished.cells)
    assert (raises["rank"], raises["message"]) == (1, "bad batch")
    assert (killed["rank"], killed["kind"]) == (1, "exit")


@pytest.mark.frameworks
def test_a_healthy_job_is_go_and_can_be_ended_early(machine):
    finished = ran(machine, "upgrade", "qualify", ["trains"], "--world-size 1,2 --steps 6")
    assert json.loads((finished.folder / "qualification.json").read_text())["decision"] == "go"
    for cell in finished.cells:
        assert cell["attempts"][0]["work"]["counts"]["optimizer_steps"] == 6 * cell["world_size"]


@pytest.mark.frameworks
def test_a_hang_is_shown_in_the_training_function(machine):
    (cell,) = ran(machine, "stuck", "run", ["hangs"], "--world-size 2 --timeout 60").cells
    assert "time.sleep(99999)" in cell["cause"]["message"]
