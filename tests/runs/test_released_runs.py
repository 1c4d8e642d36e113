"""A run that the first release wrote, and that was stopped before its last two cells."""

import json
import shutil

import pytest
from support import REPOSITORY, Finished, matrix


@pytest.fixture
def project(tmp_path):
    """table.txt is that release's own report of it."""
    return shutil.copytree(REPOSITORY / "tests" / "samples" / "format-1" / "stopped", tmp_path / "project")


@pytest.mark.quick
def test_it_reports_as_it_did(project):
    assert matrix("report", "run", cwd=project).stdout == (project / "table.txt").read_text()
    for form in ("markdown", "html", "junit", "csv", "json", "affects"):
        shown = matrix("report", "run", "--format", form, cwd=project)
        assert shown.returncode == 0 and "gains-a-collective/all-reduce" in shown.stdout


@pytest.mark.quick
def test_its_cells_keep_their_ids(project):
    axes = ["--torch", "2.1.2,2.7.1", "--backend", "gloo", "--world-size", "2"]
    planned = json.loads(matrix("plan", "scenarios", *axes, "--format", "json", cwd=project).stdout)["cells"]
    assert [cell["id"] for cell in planned] == [cell["id"] for cell in Finished(None, project / "run").cells]


@pytest.mark.quick
def test_it_compares(project):
    compared = matrix(
        "compare", "run", "run", "--from", "2.7.1", "--to", "2.1.2", "--out", "back", cwd=project
    )
    changes = json.loads((project / "back" / "qualification.json").read_text())["changes"]
    assert compared.returncode == 1
    assert [(each["scenario"], each["change"]) for each in changes] == [
        *[("gains-a-collective", "regression")] * 2,
        ("stopped", "unjudged"),
    ]


def test_it_resumes_and_keeps_what_had_finished(project):
    before = Finished(None, project / "run").cells
    after = Finished(
        matrix("run", "--resume", "--out", "run", cwd=project, env={"GO_ON": "1"}), project / "run"
    )
    assert after.process.returncode == 0 and "keeping 8 finished cells; 2 left" in after.process.stderr
    assert [cell["verdict"] for cell in after.cells[8:]] == ["passed", "passed"]
    for was, now in zip(before[:8], after.cells[:8], strict=True):
        assert [each["seconds"] for each in now["attempts"]] == [each["seconds"] for each in was["attempts"]]
        assert (now["id"], now["verdict"], now["cause"]) == (was["id"], was["verdict"], was["cause"])


@pytest.mark.quick
def test_stored_series_costs_and_checkpoints_are_judged_as_they_were(tmp_path):
    sample = REPOSITORY / "tests" / "samples" / "format-1" / "numbers"
    sides = [sample / "run", sample / "run", "--from", "2.7.1", "--to", "2.13.0"]
    assert matrix("compare", *sides, "--out", tmp_path).returncode == 1
    was, now = (json.loads((each / "qualification.json").read_text()) for each in (sample / "run", tmp_path))
    assert [(each["metric"], each["step"]) for each in now["changes"]] == [("loss", 3)]
    assert [cost["ratio"] for cost in now["costs"]] == pytest.approx([cost["ratio"] for cost in was["costs"]])
    assert "differs" in matrix("report", sample / "run", "--format", "html").stdout
    assert matrix("plan", sample / "job").returncode == 0
