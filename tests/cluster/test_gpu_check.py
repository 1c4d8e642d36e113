"""scripts/gpu_check.py, as far as it goes without a GPU."""

import json
import subprocess
import sys

import pytest
from machines import built_torch
from support import REPOSITORY, Finished, environment, write_scenario


def gpu_check(tmp_path, *arguments, **variables):
    (tmp_path / "ray.py").write_text("raise SystemExit('Ray was imported')")
    script, out = REPOSITORY / "scripts" / "gpu_check.py", tmp_path / "out"
    process = subprocess.run(
        [sys.executable, script, "--python", built_torch().python, "--out", out, *arguments],
        env=environment(PYTHONPATH=str(tmp_path), **variables),
        capture_output=True,
        text=True,
    )
    assert any(out.rglob("results.json")), process.stderr
    return Finished(process, out)


@pytest.mark.slow
def test_it_runs_and_judges_cells_without_ray(tmp_path):
    fine = write_scenario(tmp_path, "fine", "dist.barrier(); print('rank', rank)")
    run = gpu_check(tmp_path, fine, "leaf-all-gather", "--backend", "gloo", "--world-size", "2")
    assert run.process.returncode == 0
    assert [cell["verdict"] for cell in run.cells] == ["passed", "reproduced"]
    assert "rank 1" in run.log(run.cell("fine"), rank=1)


def test_without_a_gpu_it_claims_nothing(tmp_path):
    run = gpu_check(tmp_path, CUDA_VISIBLE_DEVICES="")
    assert run.process.returncode == 3
    assert {(cell["verdict"], cell["reason"]) for cell in run.cells} == {
        ("untested", "needs a GPU, and there is none")
    }


@pytest.mark.slow
def test_the_first_stage_runs_the_founding_reports_and_watches_a_job(tmp_path):
    run = gpu_check(tmp_path, "--first-stage", "--backend", "gloo", CUDA_VISIBLE_DEVICES="")
    assert run.process.returncode == 0, run.process.stdout + run.process.stderr
    founding = Finished(run.process, run.folder / "founding")
    assert founding.cell("leaf-all-gather", world_size=2)["verdict"] == "reproduced"
    on_cuda = {cell["scenario"] for cell in founding.cells if cell["backend"] == "gloo-cuda"}
    assert {name.partition("/")[0] for name in on_cuda} == {"leaf-broadcast"}
    answer = json.loads((run.folder / "job" / "qualification.json").read_text())
    assert [each["agreement"] for each in answer["training"]] == ["identical"] * 2
