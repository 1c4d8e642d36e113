"""A no-go, from the search for its cure to the reports."""

import json
import os
import signal
import subprocess

import pytest
from indexes import wheel
from support import (
    COMMAND,
    NEW_TORCH,
    TORCH,
    contents,
    environment,
    matrix,
    qualified,
    run,
    wait_until,
    write_scenario,
)

from matrix.upgrade.remedies.switches import SWITCHES

OUTDATED = "from torch.export import export_for_training\n"  # gone in 2.11
WAITS = """
import os, time
if os.path.exists(gate := os.environ["GATE"]):
    open(gate + ".reached", "w").close()
    time.sleep(900)
"""
NEEDS_A_VARIABLE = "import os\nassert os.environ.get('USE_LIBUV') == '0', 'built without libuv'\n"


def jobs_with(folder, versions, **scripts):
    """They pin the first version. The module's name is not the package's."""
    for version, (code, *needs) in versions.items():
        wheel(folder / "wheels", "train_kit", version=version, needs=needs, files={"kit/__init__.py": code})
    needs = f"--no-index\n--find-links {folder}/wheels\ntrain-kit=={next(iter(versions))}"
    keys = {"requires": {"requirements": ["requirements.txt"]}, "env": {"GATE": str(folder / "gate")}}
    for name, code in scripts.items():
        script = f"import kit\ndist.barrier()\n{code}"
        write_scenario(folder / "jobs", name, script, files={"requirements.txt": needs}, **keys)
    return folder / "jobs"


def tries_in(answer):
    return [(each["change"], each["decision"]) for each in answer["remedy_search"]["tries"]]


def cures_in(answer):
    return [each["change"] for each in answer["remedies"]]


def test_the_cure_is_the_oldest_version_with_which_every_job_is_go(tmp_path):
    versions = {
        "1.0": [f"def train(): {OUTDATED}serves = True"],
        "1.1": ["", "torch<2.11"],
        "1.2": ["def train(): pass\nserves = False"],
        "1.3rc1": ["def train(): pass\nserves = True"],
        "1.3": ["def train(): pass\nserves = True"],
        "1.4": ["def train(): pass\nserves = True"],
        "2.0": ["raise RuntimeError('all is new')"],
    }
    jobs = jobs_with(tmp_path, versions, train="kit.train()", serve="assert kit.serves")
    before = contents(jobs)
    finished, answer = qualified(tmp_path / "run", jobs, "--remedy", world_size=1)
    assert (finished.process.returncode, answer["decision"]) == (1, "no-go")
    (cure,) = answer["remedies"]
    assert (cure["change"], cure["decision"], cure["is_nearest"]) == ("train-kit==1.3", "go", True)
    assert tries_in(answer)[:2] == [("train-kit==1.1", "incomplete"), ("train-kit==1.2", "no-go")]
    assert answer["remedy_search"]["tries"][1]["detail"].startswith("serve: ")
    assert "no-gpu" in [each["why"] for each in answer["remedy_search"]["not_tried"]]
    assert json.loads((finished.folder / cure["folder"] / "qualification.json").read_text())["compared"] == 2
    reports = [matrix("report", finished.folder, "--format", form).stdout for form in ("markdown", "html")]
    assert all("It is the oldest version after" in text for text in (finished.process.stdout, *reports))
    assert "arises through kit" in finished.process.stdout and "--remedy" not in finished.process.stdout
    assert answer["remedy_search"]["closest"]["change"] == "train-kit==1.2"
    assert contents(jobs) == before and not list(finished.folder.glob("target-lock-*"))


def test_a_search_ends_at_its_time_or_at_ctrl_c_and_goes_on_past_a_second_break(tmp_path):
    out, gate = tmp_path / "run", tmp_path / "gate"
    jobs = jobs_with(tmp_path, {"1": [OUTDATED], "2": [NEEDS_A_VARIABLE + WAITS]}, train="")
    _, answer = qualified(out, jobs, "--remedy", "--remedy-time=0.001", world_size=1)
    assert answer["remedy_search"]["cut_short"] == "time" and not tries_in(answer)
    assert ("newer versions of train-kit", "time") in [
        (each["what"], each["why"]) for each in answer["remedy_search"]["not_tried"]
    ]

    gate.touch()
    again = ["qualify", "--resume", "--out", out, "--remedy-time=900"]
    with subprocess.Popen(
        [*COMMAND, *again], env=environment(), stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as driver:
        try:
            wait_until(lambda: (tmp_path / "gate.reached").exists() or driver.poll() is not None)
            os.killpg(driver.pid, signal.SIGINT)
            said = " ".join(driver.communicate(timeout=120)[0].split())
        finally:
            driver.kill()
    assert driver.returncode == 1
    assert "Not tried: USE_LIBUV=0 beside train-kit==2, as the search was stopped" in said
    (first,) = json.loads((out / "qualification.json").read_text())["remedy_search"]["tries"]
    logs = {path: path.stat().st_mtime_ns for path in (out / first["folder"]).glob("logs/*/*")}

    gate.unlink()
    assert matrix(*again).returncode == 1
    assert cures_in(json.loads((out / "qualification.json").read_text())) == ["train-kit==2 and USE_LIBUV=0"]
    assert logs == {path: path.stat().st_mtime_ns for path in (out / first["folder"]).glob("logs/*/*")}


def test_a_package_that_was_upgraded_is_held_back_or_moved_on(tmp_path):
    jobs = jobs_with(tmp_path, {"1": [""], "2": ["1 / 0"], "3": ["1 / 0"], "4": [""]}, train="")
    _, answer = qualified(
        tmp_path / "run", jobs, "--upgrade=train-kit==3", "--remedy", sides=(TORCH, TORCH), world_size=1
    )
    assert cures_in(answer) == ["train-kit==4", "train-kit==1"]


def test_a_switch_that_costs_safety_is_marked_and_comes_after_the_safe_one(tmp_path):
    code = """
        import argparse, io
        torch.save(argparse.Namespace(), file := io.BytesIO())
        torch.load(io.BytesIO(file.getvalue()))
        dist.barrier()
    """
    job = write_scenario(tmp_path, "loads", code)
    finished, answer = qualified(tmp_path / "run", job, "--remedy", sides=("2.5.1", TORCH), world_size=1)
    assert [(each["change"], each["costs_safety"]) for each in answer["remedies"]] == [
        ("torch.serialization.add_safe_globals([argparse.Namespace])", False),
        ("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD=1", True),
    ]
    assert finished.process.stdout.count("UNSAFE") == 1 and len(tries_in(answer)) == 2
    cells = json.loads((finished.folder / answer["remedies"][0]["folder"] / "results.json").read_text())[
        "cells"
    ]
    patched = {cell["torch"] for cell in cells if "allow-namespace" in cell["attempts"][0]["patches"]}
    assert patched == {TORCH}


def test_each_switch_takes_effect_in_a_real_torch(tmp_path):
    code = f"""
        import argparse, inspect, io, numpy
        from _matrix_rank.in_rank.probes import Context, switch
        switch.start(Context({{"switches": {[each.in_a_rank for each in SWITCHES if each.module]}}}, "", []))
        import torch._dynamo, torch.distributed.checkpoint as dcp, torch.distributed.pipelining as pipelining

        def default(function, name):
            return inspect.signature(function).parameters[name].default

        torch.save([argparse.Namespace(), numpy.random.get_state()], file := io.BytesIO())
        torch.load(io.BytesIO(file.getvalue()))
        assert dcp.DefaultLoadPlanner().allow_partial_load and torch._dynamo.config.optimize_ddp is False
        assert default(pipelining.ScheduleGPipe, "scale_grads") is False
        assert default(pipelining.ScheduleInterleaved1F1B, "scale_grads") is False
        assert default(torch.export.export, "strict") is True
        assert torch.backends.cuda.fp16_bf16_reduction_math_sdp_allowed()
    """
    (cell,) = run(
        tmp_path / "run", write_scenario(tmp_path, "s", code), torch=NEW_TORCH, world_size=1, ray=False
    ).cells
    assert cell["verdict"] == "passed", cell["cause"]


def test_after_a_go_nothing_is_tried(tmp_path):
    job = write_scenario(tmp_path, "healthy", "dist.barrier()")
    _, answer = qualified(tmp_path / "run", job, "--remedy", sides=(TORCH, TORCH), world_size=1, ray=False)
    assert (answer["decision"], answer["remedies"], answer["remedy_search"]) == ("go", [], None)


@pytest.mark.frameworks
def test_an_old_deepspeed_that_imports_a_private_name_is_cured(tmp_path):
    """https://github.com/deepspeedai/DeepSpeed/issues/5603"""
    code = "import deepspeed\ndist.barrier()"
    job = write_scenario(tmp_path, "job", code, project=".", requires={"packages": ["deepspeed==0.14.3"]})
    _, answer = qualified(tmp_path / "run", job, "--remedy", sides=("2.1.2", "2.5.1"), world_size=1)
    assert cures_in(answer) == ["deepspeed==0.14.4"]


RESUMES_A_TRAINER = """
import torch, transformers

class Model(torch.nn.Linear):
    def forward(self, x, labels):
        return {"loss": (super().forward(x) - labels).square().mean()}

for steps, resumes in ((2, None), (4, True)):
    torch.manual_seed(0)
    data = [{"x": torch.full((3,), at / 32), "labels": torch.ones(1)} for at in range(32)]
    arguments = transformers.TrainingArguments(
        "out", max_steps=steps, save_steps=2, use_cpu=True, ddp_backend="gloo", report_to=[]
    )
    transformers.Trainer(Model(3, 1), arguments, train_dataset=data).train(resumes)
"""


@pytest.mark.frameworks
def test_an_old_transformers_that_cannot_load_its_random_state_is_cured(tmp_path):
    """https://github.com/huggingface/transformers/issues/34631"""
    packages = ["transformers==4.46.2", "accelerate==1.1.1"]
    job = write_scenario(tmp_path, "job", RESUMES_A_TRAINER, project=".", requires={"packages": packages})
    _, answer = qualified(tmp_path / "run", job, "--remedy", sides=("2.5.1", TORCH), world_size=1)
    assert cures_in(answer)[0] == "transformers==4.47.0"


@pytest.mark.slow
def test_a_regression_in_the_catalogue_is_not_cured_by_a_jobs_package(tmp_path):
    jobs = jobs_with(tmp_path, {"1": [OUTDATED], "2": [""]}, train="")
    _, answer = qualified(tmp_path / "run", jobs, "fsdp-divide-factor-gloo", "--no-variants", "--remedy")
    assert not answer["remedies"] and tries_in(answer) == [("train-kit==2", "no-go")]
    assert answer["remedy_search"]["closest"]["detail"].startswith("fsdp-divide-factor-gloo: ")
