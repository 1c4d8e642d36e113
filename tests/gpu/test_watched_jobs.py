"""Qualifications on a real GPU. Both sides have the one torch of --gpu, and a variable sets them apart."""

import json
import shutil
from pathlib import Path

import pytest
from support import qualified

pytestmark = pytest.mark.gpu


@pytest.fixture
def qualify(tmp_path, pytestconfig):
    def qualify(uses, *options, backend="nccl", world_size=1, ray=False, **on_the_target):
        python, project = pytestconfig.getoption("gpu"), tmp_path / "project"
        sides = {"old": {}, "new": {"SIDE": "new", **on_the_target}}
        labels = [{"label": label, "python": python, "env": env} for label, env in sides.items()]
        (tmp_path / "config.yaml").write_text(json.dumps({"torch": labels}))
        project.mkdir()
        shutil.copy(Path(__file__).with_name("job.py"), project)
        command = ["--command", f"python -m torch.distributed.run job.py {uses}", "--project", project]
        arguments = [*command, "--config", tmp_path / "config.yaml", *options]
        place = {"backend": backend, "world_size": world_size}
        finished, answer = qualified(tmp_path / "run", *arguments, sides=tuple(sides), ray=ray, **place)
        print(finished.process.stdout)
        return answer

    return qualify


@pytest.mark.parametrize("uses", ["scaler", "fsdp2", "compile"])
def test_a_healthy_job_is_go_with_two_ranks_on_one_card(qualify, uses):
    answer = qualify(uses, backend="nccl-shared", world_size=2, ray=uses == "fsdp2")
    assert answer["decision"] == "go"
    assert answer["training"][0]["steps"] == {"from": 30, "to": 30}


def test_a_job_that_forbids_waiting_for_the_gpu_is_watched_whole(qualify):
    answer = qualify("never-waits")
    assert (answer["decision"], answer["training"][0]["steps"]["to"]) == ("go", 130)


def test_each_replay_of_a_cuda_graph_is_a_step(qualify):
    answer = qualify("graph", "--steps", 20)
    assert (answer["decision"], answer["training"][0]["steps"]["to"]) == ("go", 20)


def test_a_change_that_begins_among_the_replays_blocks(qualify):
    answer = qualify("graph other-data")
    assert (answer["decision"], answer["changes"][0]["step"]) == ("no-go", 13)


def test_coarser_products_are_traced_to_a_call(qualify):
    answer = qualify("", TORCH_ALLOW_TF32_CUBLAS_OVERRIDE="1")
    cause = answer["causes"][0]
    assert (cause["phase"], cause["step"], cause["right_side"]) == ("forward", 1, "from")


def test_work_that_only_the_gpu_waits_for_is_timed_and_traced(qualify):
    answer = qualify("slow", "--max-slowdown", "50%")
    assert answer["decision"] == "no-go" and answer["causes"][0]["at"] == "job.py:25"


def test_a_peak_that_the_job_resets_is_found_and_traced(qualify):
    answer = qualify("hungry", "--max-memory-growth", "50%")
    assert answer["decision"] == "no-go" and answer["causes"][0]["at"] == "job.py:27"


def test_an_assert_on_the_device_blocks(qualify):
    answer = qualify("bad-index")
    assert answer["decision"] == "no-go" and "device-side assert" in answer["causes"][0]["summary"]
