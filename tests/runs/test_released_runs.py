"""Run folders of earlier releases. One that is named after a commit was written by that commit's code."""

import json
import shutil

import pytest
from support import REPOSITORY, Finished, matrix

from matrix.store.folder import load_run

SAMPLES = REPOSITORY / "tests" / "samples" / "format-1"
# Each is a qualification: its sides, the scenario that blocks it, and what the reports must say of that.
RELEASES = {
    "182d1e4": ("2.1.2", "2.7.1", "breaks", "planted on the target"),
    "2ab1060": ("2.10.0", "2.13.0", "train", "first differs at step 3"),
}


def decision_in(folder):
    return json.loads((folder / "qualification.json").read_text())


@pytest.mark.quick
@pytest.mark.parametrize("removed", ["journal.jsonl", "results.json"])
@pytest.mark.parametrize("release", RELEASES)
def test_a_releases_run_opens_whole(tmp_path, release, removed):
    folder = shutil.copytree(SAMPLES / release, tmp_path / "moved")
    written = Finished(None, folder).cells
    (folder / removed).unlink()
    assert [
        (cell.id, cell.verdict, cell.cause and cell.cause.message, [each.seconds for each in cell.attempts])
        for cell in load_run(folder).cells
    ] == [
        (c["id"], c["verdict"], c["cause"] and c["cause"]["message"], [a["seconds"] for a in c["attempts"]])
        for c in written
    ]


@pytest.mark.quick
@pytest.mark.parametrize("form", ["table", "markdown", "html", "junit", "csv", "json", "affects"])
@pytest.mark.parametrize("release", RELEASES)
def test_a_releases_run_reports_in_every_format(release, form):
    *_, scenario, finding = RELEASES[release]
    shown = matrix("report", SAMPLES / release, "--format", form)
    assert shown.returncode == 0 and scenario in shown.stdout, shown.stderr
    assert form in ("csv", "json", "affects") or finding in " ".join(shown.stdout.split())


@pytest.mark.quick
@pytest.mark.parametrize("release", RELEASES)
def test_a_releases_run_compares_as_that_release_decided(tmp_path, release):
    (old, new, *_), sample = RELEASES[release], SAMPLES / release
    compared = matrix("compare", sample, sample, "--from", old, "--to", new, "--out", tmp_path)
    assert compared.returncode == 1, compared.stderr
    keys = ("scenario", "backend", "params", "change", "effect", "metric", "step", "reached", "at")
    was, now = (
        sorted(([change.get(key) for key in keys] for change in decision_in(folder)["changes"]), key=str)
        for folder in (sample, tmp_path)
    )
    assert now == was
    for key, absent in {"exposure": [], "reach": None}.items():
        assert decision_in(tmp_path)[key] == decision_in(sample).get(key, absent)


@pytest.mark.quick
def test_a_stored_exposure_is_still_reported():
    said = matrix("report", SAMPLES / "2ab1060").stdout
    assert "DistributedDataParallel at train.py:7" in said and "funcol-negative-gather-dim" in said
    assert "worse in train" in said and "Your job passes" not in said


@pytest.fixture
def project(tmp_path):
    """A run that was stopped before its last two cells. table.txt is its own release's report of it."""
    return shutil.copytree(SAMPLES / "stopped", tmp_path / "project")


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


def test_it_resumes_and_comes_to_the_same_verdicts(project):
    before = Finished(None, project / "run").cells
    after = Finished(
        matrix("run", "--resume", "--out", "run", cwd=project, env={"GO_ON": "1"}), project / "run"
    )
    assert after.process.returncode == 0, after.process.stderr
    assert [cell["id"] for cell in after.cells] == [cell["id"] for cell in before]
    verdicts = [cell["verdict"] for cell in before[:8]]
    assert [cell["verdict"] for cell in after.cells] == [*verdicts, "passed", "passed"]


@pytest.mark.quick
def test_stored_series_costs_and_checkpoints_are_judged_as_they_were(tmp_path):
    sample = SAMPLES / "numbers"
    sides = [sample / "run", sample / "run", "--from", "2.7.1", "--to", "2.13.0"]
    assert matrix("compare", *sides, "--out", tmp_path).returncode == 1
    was, now = (json.loads((each / "qualification.json").read_text()) for each in (sample / "run", tmp_path))
    assert [(each["metric"], each["step"]) for each in now["changes"]] == [("loss", 3)]
    ratios = [cost["to"] / cost["from"] for cost in now["costs"]]
    assert ratios == pytest.approx([cost["ratio"] for cost in was["costs"]])
    assert "differs" in matrix("report", sample / "run", "--format", "html").stdout
    assert matrix("plan", sample / "job").returncode == 0
