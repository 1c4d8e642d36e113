"""A bare script runs as from the user's shell, and a scenario gets all of its own files."""

import json
import os

import pytest
from support import TORCH, matrix, run, write_scenario

from matrix.core import limits
from matrix.planning.folders import working_folder_of
from matrix.spec import discovery
from matrix.supervision.in_slot.workspace import write_files

PROJECT = {
    "common.py": "",
    "src/mylib/__init__.py": "",
    "other-site/torch/__init__.py": "raise ImportError('another torch')",
    "tests/helper.py": "",
    "tests/pkg/models/net.py": "",
    "tests/one.case": "bad",
    "tests/shard_0.txt": "",
    "tests/.settings": "",
}
PASSING = {
    "parent": "import os, sys\nsys.path.insert(0, os.path.dirname(os.path.dirname(__file__)))\nimport common",
    "namespace": "import pkg.models.net",
    "pythonpath": "import mylib, torch",
    "shard": "import os\nopen(f'shard_{os.environ[\"RANK\"]}.txt'), open('.settings'), open('../common.py')",
    "bom": "\ufeffimport helper",
    "large_data": f"assert len(open('large.bin').read()) > {limits.SCENARIO_BYTES}",
    "own_name": "import sys\nassert sys.argv == ['own_name.py'], sys.argv",
}
FAILING = {
    "globs": "import glob\nfor name in glob.glob('*.case'): assert open(name).read() == 'good'",
    "warns": "import warnings\nwarnings.warn('deprecated', FutureWarning)",
}


def write(folder, texts):
    write_files(folder, {name: text.encode() for name, text in texts.items()})


@pytest.fixture(scope="module")
def from_the_shell(tmp_path_factory):
    root = tmp_path_factory.mktemp("shell")
    write(root, PROJECT | {"tests/large.bin": "x" * (limits.SCENARIO_BYTES + 1)})
    scripts = {f"{name}.py": code for name, code in (PASSING | FAILING).items()}
    write(root / "tests", scripts)
    env = {"PYTHONPATH": "../other-site:../src", "PYTHONWARNINGS": "error::FutureWarning:__main__"}
    return run(root / "run", *scripts, world_size=1, cwd=root / "tests", env=env)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*PASSING, *FAILING])
def test_a_bare_script_ends_as_it_does_from_the_shell(from_the_shell, name):
    cell = from_the_shell.cell(name)
    assert cell["verdict"] == ("passed" if name in PASSING else "other-failure"), cell["cause"]
    assert any("../other-site holds a torch" in note for note in cell["notes"])


def test_cells_take_turns_in_the_working_folder_and_what_they_leave_is_named(tmp_path):
    code = """
import os, time
if os.environ["RANK"] == "0":
    os.mkdir("busy"); time.sleep(0.5); os.rmdir("busy")
    print(os.getcwd(), file=open("seen.txt", "a"))
"""
    write(tmp_path, {"jobs/job.py": code})
    finished = run(tmp_path / "run", "jobs/job.py", world_size="1,2,3", cwd=tmp_path, ray=False)
    assert [cell["verdict"] for cell in finished.cells] == ["passed"] * 3
    assert (tmp_path / "seen.txt").read_text().splitlines() == [str(tmp_path)] * 3
    assert "where later attempts find it: seen.txt." in " ".join(finished.process.stdout.split())


@pytest.mark.quick
def test_a_torch_beside_a_bare_script_is_refused(tmp_path):
    write(tmp_path, {"job.py": "import torch", "torch/__init__.py": ""})
    refused = matrix("plan", tmp_path / "job.py", "--torch", TORCH)
    assert refused.returncode == 2 and "not the one under test" in refused.stderr


@pytest.mark.quick
def test_a_node_without_the_users_folders_gets_them_in_their_places(tmp_path, monkeypatch):
    write(tmp_path, PROJECT | {"tests/job.py": ""})
    monkeypatch.chdir(tmp_path / "tests")
    monkeypatch.setenv("PYTHONPATH", "../src")
    (scenario,) = discovery.select(["job.py"])
    place = working_folder_of(scenario, nodes_see_it=False)
    assert (place.path, place.script) == ("tests", "job.py")
    assert {"tests/one.case", "tests/pkg/models/net.py", "src/mylib/__init__.py"} <= set(place.files)
    assert "tests/.settings" not in place.files


def test_a_scenario_gets_all_its_files_but_no_run_and_no_oversized_cache(tmp_path):
    own = ["golden/results.json", "log/journal.jsonl", ".env", "checkpoints/.gitkeep", "sub/scenario.yaml"]
    code = "assert all(map(os.path.exists, sys.argv[1:])) and not {'earlier', '.cache'} & {*os.listdir()}"
    folder = write_scenario(tmp_path, "s", code, args=[*own, "empty", "scenario.yaml"])
    write(folder, dict.fromkeys([*own, "empty/"], "") | {".cache/big": "x" * (limits.SCENARIO_BYTES + 1)})
    write(folder, {"earlier/journal.jsonl": json.dumps({"run": {"format": 1}})})
    (cell,) = run(tmp_path / "run", folder, ray=False).cells
    assert cell["verdict"] == "passed", cell["cause"]
    assert cell["notes"] == ["too large to copy, so the script did not get .cache"]
    assert os.listdir(folder / "empty") == []
