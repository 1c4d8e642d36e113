"""`matrix scan`, and the scan in a qualification, on real releases."""

import json
import re
import zipfile

import pytest
from scanned_code import FILES
from support import NEW_TORCH, TORCH, contents, matrix, qualified, write_files, write_scenario

from matrix.planning.scans import known_changes

OLD = "2.5.1"
GONE = "from torch.onnx import dynamo_export\n"


def scanned(*arguments, sides=(OLD, NEW_TORCH), **options):
    finished = matrix("scan", "--from", sides[0], "--to", sides[1], "--format", "json", *arguments, **options)
    assert finished.stdout, finished.stderr
    return finished.returncode, json.loads(finished.stdout)


def places(answer):
    return {(each["at"], each["kind"]) for each in answer["ahead"]}


def kit(folder, version, code):
    folder.mkdir(exist_ok=True)
    files = {"kit/__init__.py": "from .engine import *", "kit/engine.py": code, "kit/tests/test_it.py": GONE}
    info = f"train_kit-{version}.dist-info"
    files[f"{info}/METADATA"] = f"Metadata-Version: 2.1\nName: train_kit\nVersion: {version}\n"
    files[f"{info}/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    with zipfile.ZipFile(path := folder / f"train_kit-{version}-py3-none-any.whl", "w") as wheel:
        for name, text in (files | {f"{info}/RECORD": "".join(f"{name},,\n" for name in files)}).items():
            wheel.writestr(name, text)
    return path


def test_it_reports_just_the_marked_lines(tmp_path):
    project = write_files(tmp_path, FILES)
    marked = {
        (f"{name}:{number}", found[1])
        for name in FILES
        for number, line in enumerate((project / name).read_text().split("\n"), 1)
        if (found := re.search(r"# (removed|signature|default|deprecated)$", line))
    }
    code, answer = scanned(project)
    assert (code, places(answer), answer["not_covered"]) == (1, marked, [])
    assert len(answer["ahead"]) == len(marked) and all(each["advice"] for each in answer["ahead"])
    load = next(each for each in answer["ahead"] if each["name"] == "torch.load")
    assert "weights_only=False, but only for a file that you trust" in load["advice"] and load["source"]


def test_an_override_that_torch_now_calls_otherwise_and_a_new_abstract_method(tmp_path):
    code = """
        from torch.distributed.checkpoint import StorageReader
        class Reader(StorageReader):
            read_metadata = set_up_storage_reader = prepare_local_plan = prepare_global_plan = None
            read_data = None
        class Base(StorageReader): pass
        from torch.distributed.elastic.agent.server.api import log
    """
    _, answer = scanned(write_files(tmp_path / "a", {"a.py": code}), sides=("2.1.2", OLD))
    assert places(answer) == {("a.py:3", "signature"), ("a.py:7", "removed")}
    advice = " ".join(each["advice"] for each in answer["ahead"])
    assert "must now define reset and validate_checkpoint_id" in advice and "Import logger" in advice
    code = """
        from torch.distributed.pipelining import PipelineStage
        class Narrow(PipelineStage):
            def forward_one_chunk(self, fwd_chunk_id, args, kwargs=None): pass
        class Wide(PipelineStage):
            def forward_one_chunk(self, *args, **kwargs): pass
    """
    _, answer = scanned(write_files(tmp_path / "b", {"b.py": code}))
    assert (
        places(answer) == {("b.py:4", "signature")} and "save_forward_output" in answer["ahead"][0]["advice"]
    )


def test_a_dependency_is_scanned_and_nothing_of_the_project_is_run(tmp_path):
    runs = f"open({str(tmp_path / 'ran')!r}, 'w')\n"
    engine = f"{runs}import torch\n{GONE}class Steps(torch.optim.lr_scheduler.StepLR): pass\n"
    engine += "torch.serialization.add_safe_globals([Steps])\ntorch.load('a')\n"  # so it has adapted
    files = dict.fromkeys(["setup.py", "sitecustomize.py", "typing_extensions.py"], runs)
    files["train.py"] = f"{runs}from kit import Steps\nSteps(None, 3, verbose=True)\n"
    files["requirements.txt"] = f"-e .\n--find-links {tmp_path / 'wheels'}\ntrain-kit==1\n"
    project = write_files(tmp_path / "project", files)
    kit(tmp_path / "wheels", 1, engine), kit(tmp_path / "wheels", 2, "class Steps: pass")
    before = contents(project)
    code, answer = scanned(cwd=project)
    found = [(each["at"], each["package"]) for each in answer["ahead"]]
    assert (code, found) == (1, [("train.py:3", None), ("kit/engine.py:3", "train-kit")])
    assert answer["not_covered"] == ["the dependencies of the project, which only its build would tell"]
    assert not (tmp_path / "ran").exists() and contents(project) == before
    assert scanned("--upgrade", "train-kit==2", cwd=project)[0] == 0
    code, answer = scanned("--upgrade", "train-kit==3", cwd=project)
    assert code == 3 and "cannot be installed" in answer["failure"]


def test_files_as_people_save_them_and_an_edit_between_two_scans(tmp_path):
    text = f"# größe\n{GONE}"
    (tmp_path / "windows.py").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    (tmp_path / "latin.py").write_bytes(f"# coding: latin-1\n{text}".encode("latin-1"))
    write_files(tmp_path, {"template.py": "def {{ name }}():", "mended.py": GONE})
    _, answer = scanned(tmp_path)
    assert {at for at, _ in places(answer)} == {"windows.py:2", "latin.py:3", "mended.py:1"}
    assert [gap.split(":")[0] for gap in answer["not_covered"]] == ["template.py is not valid Python"]
    (tmp_path / "mended.py").write_text("import torch\ntorch.distributed.all_gather_into_tensor\n")
    finished = matrix("scan", "mended.py", "--from", OLD, "--to", NEW_TORCH, cwd=tmp_path)
    assert finished.returncode == 0 and "2.13.0: 1 newly deprecated use\n" in finished.stdout
    assert "mended.py:2  deprecated" in finished.stdout and "all_gather_single" in finished.stdout


@pytest.mark.quick
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--from", OLD], "name the target"),
        (["nowhere", "--to", NEW_TORCH], "no such folder"),
        (["notes.txt", "--to", NEW_TORCH], "neither a folder nor"),
        (["--from", OLD, "--to", NEW_TORCH], "has no Python file"),
        (["--from", OLD, "--to", "2.9..2.13"], "one"),
    ],
)
def test_bad_input(tmp_path, arguments, message):
    finished = matrix("scan", *arguments, cwd=write_files(tmp_path, {"notes.txt": ""}))
    assert finished.returncode == 2 and message in finished.stderr


@pytest.mark.quick
def test_the_catalogue_names_what_its_changes_are_about():
    assert ("torch.load", "weights_only", (2, 6, 0)) in [each[:3] for each in known_changes()]


@pytest.mark.slow
def test_under_strict_the_cure_for_a_break_ahead_is_a_version_without_it(tmp_path):
    for version, code in enumerate([f"def export():\n    {GONE}"] * 2 + ["import torch"], 1):
        kit(tmp_path / "wheels", version, code)
    files = {"requirements.txt": f"--no-index\n--find-links {tmp_path / 'wheels'}\ntrain-kit==1\n"}
    job = write_scenario(
        tmp_path, "job", "import kit", files=files, requires={"requirements": "requirements.txt"}
    )
    _, answer = qualified(tmp_path / "out", job, "--strict", "--remedy", world_size=1)
    assert answer["decision"] == "no-go" and places(answer) == {("kit/engine.py:2", "removed")}
    assert [each["change"] for each in answer["remedies"]] == ["train-kit==3"]


def test_a_qualification_counts_the_breaks_ahead_and_strict_makes_them_block(tmp_path):
    job = write_scenario(tmp_path, "job", f"def export():\n    {GONE}")
    finished, answer = qualified(tmp_path / "plain", job)
    assert answer["decision"] == "go" and places(answer) == {("repro.py:7", "removed")}
    assert "go (gloo on CPU only), with 1 break ahead\n" in finished.process.stdout
    for form in ("table", "markdown", "html"):
        assert "torch.onnx.dynamo_export" in matrix("report", finished.folder, "--format", form).stdout

    finished, answer = qualified(tmp_path / "strict", job, "--strict", ray=False)
    blockers = [(each["question"], each["metric"], each["effect"]) for each in answer["changes"]]
    assert (finished.process.returncode, blockers) == (1, [("ahead", "torch.onnx.dynamo_export", "no-go")])
    waivers = tmp_path / "waivers.yaml"
    waivers.write_text("- {scenario: job, metric: torch.onnx.dynamo_export, reason: We do not export.}")
    sides = [finished.folder, finished.folder, "--from", TORCH, "--to", NEW_TORCH]
    assert matrix("compare", *sides, "--out", tmp_path / "a").returncode == 1
    assert matrix("compare", *sides, "--out", tmp_path / "b", "--waivers", waivers).returncode == 0
