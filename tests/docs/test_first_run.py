"""The README's table, and the report that someone with a GPU sends us."""

import re
import subprocess
import tarfile

import pytest
from doubles import with_cards
from machines import built_torch
from support import OLD_TORCH, REPOSITORY, TORCH, Finished, environment

from matrix.cluster import local

pytestmark = pytest.mark.slow

FOUNDING_BUGS = [
    "leaf-broadcast",
    "fsdp-divide-factor-bf16",
    "ddp-replica-parameters",
    "reduce-scatter-override",
]
QUICKLY = ["leaf-all-gather", "--from", OLD_TORCH, "--to", TORCH, "--backend", "gloo", "--world-size", "1"]


def gpu_report(folder, env, arguments=QUICKLY):
    command = [REPOSITORY / "scripts" / "gpu_report", *arguments]
    return subprocess.run(command, cwd=folder, env=environment(**env), capture_output=True, text=True)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Only the script is told of a card. Ray finds none, so this is the default run on CPUs."""
    if local.cards():
        pytest.skip("the README's table is from a machine without a GPU")
    folder = tmp_path_factory.mktemp("report")
    process = gpu_report(
        folder, with_cards(folder, "NVIDIA H100, 9.0, 580.65") | {"CUDA_VISIBLE_DEVICES": ""}
    )
    assert process.returncode == 0, process.stderr
    return Finished(process, folder / "matrix-runs" / "gpu-report" / "founding")


def test_the_default_run_prints_the_readmes_table(report):
    table = re.search(r"```text\n(scenario .*?)```", (REPOSITORY / "README.md").read_text(), re.S)[1]
    assert table in report.process.stdout


@pytest.mark.parametrize("name", FOUNDING_BUGS)
def test_each_founding_bug_is_reproduced_or_waits_for_a_gpu(report, name):
    cells = [cell for cell in report.cells if cell["scenario"] == name]
    waiting = [cell for cell in cells if cell["said_to_fail"] and "needs a GPU" in (cell["reason"] or "")]
    assert waiting or any(cell["verdict"] == "reproduced" for cell in cells)


def test_the_founding_unit_test_passes_on_the_release_that_it_brings(report):
    cells = [cell for cell in report.cells if cell["scenario"] == "sharded-ddp-step"]
    assert [(cell["torch"], cell["verdict"]) for cell in cells if cell["attempts"]] == [
        ("1.6.0", "passed")
    ] * 2


def test_one_file_holds_the_cards_the_runs_and_their_exit_codes(report):
    with tarfile.open(report.process.stdout.rpartition("The file to send: ")[2].strip()) as archive:
        assert {"gpu-report/founding/results.json", "gpu-report/doctor.txt"} < set(archive.getnames())
        assert b"H100" in archive.extractfile("gpu-report/gpus.txt").read()
        assert archive.extractfile("gpu-report/qualify.txt").read().endswith(b"qualify exited with 0\n")


def test_the_first_stage_alone_is_packed_and_claims_nothing_without_a_device(tmp_path):
    env = with_cards(tmp_path) | {"CUDA_VISIBLE_DEVICES": ""}
    process = gpu_report(tmp_path, env, ["--installed", built_torch().python, "--first-stage"])
    assert process.returncode == 0, process.stderr
    with tarfile.open(tmp_path / "matrix-runs" / "gpu-report.tar.gz") as archive:
        assert "gpu-report/qualify.txt" not in archive.getnames()
        assert archive.extractfile("gpu-report/first-stage.txt").read().endswith(b"exited with 3\n")
    for name in ("founding", "job"):
        cells = Finished(process, tmp_path / "matrix-runs" / "gpu-report" / "first-stage" / name).cells
        assert {cell["verdict"] for cell in cells if cell["backend"] == "nccl-shared"} == {"untested"}


def test_without_a_gpu_there_is_no_report(tmp_path):
    env = with_cards(tmp_path)
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\nexit 9\n")
    refused = gpu_report(tmp_path, env)
    assert refused.returncode == 3 and "no GPU" in refused.stderr
    assert not (tmp_path / "matrix-runs").exists()
