"""scripts/gpu_check.py, as far as it goes without a GPU."""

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
    assert (out / "results.json").exists(), process.stderr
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
