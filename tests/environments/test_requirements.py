"""A job's packages fit the torch under test, and never replace it."""

import json
import zipfile

import pytest
from support import TORCH, contents, matrix, run, write_files, write_jobs

PROJECT = {
    "setup.py": """
        from setuptools import setup
        setup(name="mine", version="3", package_dir={"": "src"}, packages=["mine"],
              install_requires=["torch==2.4.0"], entry_points={"console_scripts": ["train-mine=mine:main"]})
    """,
    "src/mine/__init__.py": """
        def main():
            import os, subprocess, sys, torch, six
            subprocess.run([sys.executable, "-c", "import mine, six"], env={"PYTHONPATH": "/"}, check=True)
            assert __file__.startswith(os.getcwd()), __file__
            print(torch.__version__, six.__version__)
    """,
    "requirements/base.txt": 'six==1.16.0  # old\ncolorama; os_name == "nt"\nnvidia-nccl-cu12==2.20.5',
    "requirements/all.txt": "# ours\n-r base.txt\n-e .\ntorch==2.4.0\n",
    "vision.txt": "torch==2.4.0\ntorchvision==0.19.0",
    "conflict.txt": "--find-links wheels\nneeds-new-torch==2",
    "older.txt": "--find-links wheels\nneeds-new-torch",
    "unknown.txt": "six==0.0.404",
}
NMS = "import torch, torchvision; torchvision.ops.nms(torch.ones(1, 4), torch.ones(1), 0.5)"
JOBS = {
    "editable": {"command": "PYTHONPATH=. train-mine", "requires": {"requirements": "requirements/all.txt"}},
    "vision": {"command": f"python -c '{NMS}'", "requires": {"requirements": "vision.txt"}},
    "axis": {
        "command": "python -c 'import six; print(six.__version__)'",
        "params": {"v": ["1.15.0", "1.16.0"]},
        "requires": {"packages": "six=={v}"},
    },
    **{
        name: {"command": "true", "requires": {"requirements": f"{name}.txt"}}
        for name in ("conflict", "older", "unknown")
    },
}


def write_wheel(folder, version, needs):
    folder.mkdir(exist_ok=True)
    info = f"needs_new_torch-{version}.dist-info"
    with zipfile.ZipFile(folder / f"needs_new_torch-{version}-py3-none-any.whl", "w") as wheel:
        about = f"Metadata-Version: 2.1\nName: needs-new-torch\nVersion: {version}\nRequires-Dist: {needs}\n"
        wheel.writestr(f"{info}/METADATA", about)
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("requirements")
    project = write_files(folder / "project", PROJECT)
    write_wheel(project / "wheels", 1, "torch>=2")
    write_wheel(project / "wheels", 2, "torch>=2.12")
    before = contents(project)
    finished = run(folder / "run", write_jobs(project, folder / "s", JOBS))
    assert contents(project) == before
    return finished


@pytest.mark.slow
def test_a_file_as_people_write_it_installs_the_project_itself_and_its_pins_of_torch_yield(jobs):
    cell = jobs.cell("editable")
    assert cell["verdict"] == "passed", (cell["reason"], cell["cause"])
    packages, overrides = cell["build"]["packages"], " ".join(cell["build"]["overrides"])
    assert jobs.log(cell).split() == [TORCH, "1.16.0"]
    assert (packages["mine"], packages["six"]) == ("3", "1.16.0")
    assert not {"colorama", "nvidia-nccl-cu12"} & set(packages)
    assert "all.txt asks for torch==2.4.0" in overrides and "nvidia-nccl-cu12==2.20.5" in overrides
    assert "all.txt asks for torch==2.4.0" in jobs.process.stdout


@pytest.mark.slow
def test_torchvision_gets_the_version_and_the_build_of_that_torch(jobs):
    cell = jobs.cell("vision")
    assert cell["verdict"] == "passed", (cell["reason"], cell["cause"])
    assert cell["build"]["packages"]["torchvision"].startswith("0.22.")
    is_pypis = cell["build"]["packages"]["torchvision"] == "0.22.1"
    assert is_pypis != ("stands in for 0.22.1" in " ".join(cell["build"]["overrides"]))


@pytest.mark.slow
def test_each_value_of_an_axis_gets_its_version(jobs):
    for version in ("1.15.0", "1.16.0"):
        cell = jobs.cell("axis", params={"v": version})
        assert jobs.log(cell).strip() == cell["build"]["packages"]["six"] == version


@pytest.mark.slow
def test_a_conflict_is_untested_with_the_resolvers_reason_unless_another_version_fits(jobs):
    for name, words in {"conflict": "torch>=2.12", "unknown": "six==0.0.404"}.items():
        cell = jobs.cell(name)
        assert (cell["verdict"], cell["optional"]) == ("untested", False) and words in cell["reason"]
    assert jobs.cell("older")["build"]["packages"]["needs-new-torch"] == "1"


def test_the_decision_lists_the_packages_that_differ(tmp_path):
    write_files(tmp_path, {"project/job.py": ""})
    for side, version in {"old": "1.15.0", "new": "1.16.0"}.items():
        flags = ["-m", "job", "--no-group", "--project", tmp_path / "project", "--package", f"six=={version}"]
        run(tmp_path / side, *flags, world_size=1)
    decided = matrix("compare", "old", "new", "--out", "decision", cwd=tmp_path)
    assert decided.returncode == 0
    assert (
        "Packages that differ too, from the old side to the target: six 1.15.0 to 1.16.0." in decided.stdout
    )
    stored = json.loads((tmp_path / "decision" / "qualification.json").read_text())
    assert stored["packages"] == [{"name": "six", "from": "1.15.0", "to": "1.16.0"}]
    for form in ("markdown", "html"):
        assert "six 1.15.0 to 1.16.0" in matrix("report", tmp_path / "decision", "--format", form).stdout
