"""The user's files are never lost, and evidence about them is never stale."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import REPOSITORY, TORCH, contents, environment, matrix, run, write_files, write_scenario

from matrix.core.errors import InputError
from matrix.core.redaction import Redactor
from matrix.store.folder import RunFolder

SAMPLE = REPOSITORY / "tests" / "samples" / "format-1" / "run"
AXES = ["--torch", TORCH, "--backend", "gloo", "--world-size", "1"]


@pytest.mark.quick
@pytest.mark.parametrize(
    ("name", "target"),
    [("outputs", "../disk"), ("conf/best.pt", "../../disk/best.pt"), ("log", "../disk/not-yet")],
)
def test_a_symbolic_link_out_of_the_project_is_refused_unless_it_is_linked(tmp_path, name, target):
    write_files(tmp_path, {"disk/best.pt": "", "project/train.py": "", "project/conf/a": ""})
    (tmp_path / "project" / name).symlink_to(target)
    job = ["--command", "python train.py", *AXES]
    before = contents(tmp_path)
    refused = matrix("run", *job, cwd=tmp_path / "project")
    assert refused.returncode == 2 and f"--link {name}" in refused.stderr and contents(tmp_path) == before
    assert matrix("plan", *job, "--link", name, cwd=tmp_path / "project").returncode == 0


@pytest.mark.quick
@pytest.mark.parametrize("resume", [(), ("--resume",)])
@pytest.mark.parametrize("name", ["bisect.json", "qualification.json", "journal.jsonl", "results.json"])
@pytest.mark.parametrize("text", ['{"mine": 1}', '{"mine": 1}\n', '{\n "format": 1,\n "of": "another run"}'])
def test_a_run_takes_no_folder_in_which_it_would_replace_a_file(tmp_path, name, text, resume):
    before = contents(write_files(tmp_path, {name: text}))
    refused = matrix("run", "leaf-all-gather", *AXES, "--out", tmp_path, *resume)
    assert refused.returncode == 2 and contents(tmp_path) == before, refused.stderr


@pytest.mark.quick
def test_going_on_with_a_run_spares_a_file_that_was_put_beside_it(tmp_path):
    write_files(tmp_path, {"journal.jsonl": (SAMPLE / "journal.jsonl").read_text(), "bisect.json": "[1, 2]"})
    with pytest.raises(InputError, match="bisect.json"):
        RunFolder(tmp_path, Redactor())
    assert (tmp_path / "bisect.json").read_text() == "[1, 2]"


@pytest.mark.quick
def test_compare_overwrites_no_answer(tmp_path):
    arguments = ["compare", SAMPLE, SAMPLE, "--from", "2.1.2", "--to", "2.7.1", "--out", tmp_path]
    assert matrix(*arguments).returncode == 0
    before = contents(tmp_path)
    assert matrix(*arguments).returncode == 2 and contents(tmp_path) == before


@pytest.mark.slow
def test_results_do_not_outlive_the_linked_files_that_they_rest_on(tmp_path):
    code = "from lib import model\nprint(open('data/text').read(), file=open('data/seen', 'a'))"
    project = write_files(tmp_path / "project", {"train.py": code, "lib/model.py": "", "data/text": "a"})
    job = ["--command", "python train.py", "--link", "lib", "--link", "data", "--no-group"]

    def resumed():
        matrix("run", "--resume", "--out", tmp_path / "run", ray=False)
        return (project / "data" / "seen").read_text().split()

    run(tmp_path / "run", *job, cwd=project, world_size=1, ray=False)
    subprocess.run(["cp", "-a", tmp_path / "run", tmp_path / "first"], check=True)
    assert resumed() == ["a"]  # what the job itself wrote there is no change
    (project / "data" / "text").write_text("b")
    assert resumed() == ["a", "b"]
    (project / "lib" / "model.py").write_text("WIDTH = 2")
    os.utime(tmp_path / "run" / "journal.jsonl")  # as when the edit was made during the run
    assert resumed() == ["a", "b", "b"]
    compared = matrix("compare", tmp_path / "first", tmp_path / "run", cwd=tmp_path)
    assert "the two runs had different versions of train" in compared.stdout


@pytest.mark.quick
def test_code_on_pythonpath_is_part_of_what_ran(tmp_path, monkeypatch):
    from matrix.planning.cells import scenario_digest
    from matrix.spec import discovery

    monkeypatch.chdir(write_files(tmp_path, {"job/run.py": "", "src/pkg/net.py": "", "src/notes.txt": ""}))
    monkeypatch.setenv("PYTHONPATH", "src")
    digests = []
    for change in ({}, {"src/notes.txt": "more"}, {"src/pkg/net.py": "WIDTH = 2"}):
        write_files(tmp_path, change)
        digests.append(scenario_digest(*discovery.select(["job/run.py"])))
    assert digests[0] == digests[1] != digests[2]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("own", "variables"), [("matrix.py", {}), ("matrix/__init__.py", {"PYTHONPATH": "."})]
)
def test_a_project_may_have_a_matrix_of_its_own(tmp_path, own, variables):
    write_scenario(tmp_path, "project", "import matrix\nassert matrix.OWN")
    write_files(tmp_path / "project", {own: "OWN = True"})
    command = [
        Path(sys.executable).with_name("matrix"),
        "run",
        "-m",
        "repro",
        *AXES,
        "--out",
        tmp_path / "run",
    ]
    done = subprocess.run(
        command, cwd=tmp_path / "project", env=environment(**variables), capture_output=True, text=True
    )
    assert done.returncode == 0 and "1 finished" in done.stdout, done.stdout + done.stderr
