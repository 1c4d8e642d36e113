"""A project is qualified with only `--to` and its command, and the job itself says what it runs on."""

import subprocess

import pytest
from indexes import source, wheel
from support import NEW_TORCH, TORCH, Finished, contents, matrix, qualified, write_files, write_scenario
from uv import find_uv_bin

pytestmark = pytest.mark.slow

JOB = """
    import sys, torch, six, ours
    print("runs on", *sys.version_info[:2], torch.__version__[:4], six.__version__, ours.VALUE)
"""
COMMAND = [
    "--to",
    NEW_TORCH,
    "--backend",
    "gloo",
    "--world-size",
    "1",
    "--no-group",
    "--",
    "python",
    "job.py",
]
NO_NETWORK = {name: "http://127.0.0.1:9" for name in ("https_proxy", "HTTPS_PROXY")}


def qualify(project, **variables):
    """What it prints, and what the job printed on each side."""
    process = matrix("qualify", "--out", project.parent / "run", *COMMAND, cwd=project, env=variables)
    assert process.returncode == 0, process.stdout + process.stderr
    finished = Finished(process, project.parent / "run")
    return " ".join(process.stdout.split()), [finished.log(cell).strip() for cell in finished.cells]


def test_a_uv_project_is_built_ahead_and_then_qualified_without_a_network(tmp_path, python):
    # That spares the download of triton.
    settings = "[tool.uv]\noverride-dependencies = [\"triton; os_name == 'nt'\"]"
    project = source(tmp_path / "project", "job", "ours", [f"torch=={TORCH}", "six==1.15.0"], settings)
    write_files(project, {"job.py": JOB, "ours.py": "VALUE = 'ours'", ".python-version": "3.11"})
    subprocess.run([find_uv_bin(), "lock", "--quiet", "--python", python], cwd=project, check=True)
    before = contents(project)
    assert matrix("envs", "build", *COMMAND, cwd=project).returncode == 0
    answer, printed = qualify(project, **NO_NETWORK)
    assert printed == ["runs on 3 11 2.7. 1.15.0 ours", "runs on 3 11 2.13 1.15.0 ours"]
    assert "with the packages of uv.lock" in answer and "a CPU build of torch stands in" in answer
    assert "nvidia-nccl-cu12 2.26.2 to absent" in answer and contents(project) == before
    assert f'name = "torch"\nversion = "{NEW_TORCH}"' in (tmp_path / "run/target-lock/uv.lock").read_text()


def test_a_virtual_environment_is_the_old_side_and_is_never_written_to(tmp_path, python):
    project = write_files(tmp_path / "project", {"job.py": JOB})
    subprocess.run(
        [python, "-m", "venv", "--without-pip", "--system-site-packages", project / ".venv"], check=True
    )
    files = {"ours/__init__.py": "VALUE = 'private'", "six.py": "__version__ = 'patched'"}
    site = write_files(project / ".venv/lib/python3.11/site-packages", files)
    install = [find_uv_bin(), "pip", "install", "--quiet", "--target", site, wheel(tmp_path, "ours")]
    subprocess.run([*install, "--python", python], check=True)
    before = contents(project)
    answer, printed = qualify(project)
    assert printed == ["runs on 3 11 2.7. patched private", "runs on 3 11 2.13 patched private"]
    assert answer.count("with the packages of .venv.") == 2 and "CUDA" not in answer
    assert contents(project) == before


def test_a_conda_project_has_its_python_its_packages_and_its_programs(tmp_path):
    needs = ["python=3.11", f"pytorch={TORCH}", "pytorch-cuda=12.6", "jq", {"pip": ["six==1.15.0"]}]
    ours = "import shutil, sys\nVALUE = shutil.which('jq').startswith(sys.prefix)"
    files = {
        "job.py": JOB,
        "ours.py": ours,
        "environment.yml": f"channels: [conda-forge]\ndependencies: {needs}",
    }
    project = write_files(tmp_path / "project", files)
    assert matrix("envs", "build", *COMMAND, cwd=project).returncode == 0
    answer, printed = qualify(project, **NO_NETWORK)
    assert printed == ["runs on 3 11 2.7. 1.15.0 True", "runs on 3 11 2.13 1.15.0 True"]
    assert f"libtorch {TORCH} to {NEW_TORCH}" in answer and "a CPU build of torch stands in" in answer
    assert f"pytorch={NEW_TORCH}=cuda*" in (tmp_path / "run/target-lock/environment.yml").read_text()


def test_a_scenario_inherits_too_and_what_stays_is_not_listed_as_moved(tmp_path, python):
    write_scenario(tmp_path, "own", "")
    answer = qualified(tmp_path / "run", tmp_path / "own", sides=(python, NEW_TORCH), world_size=1)[1]
    assert answer["decision"] == "go" and "numpy" not in {each["name"] for each in answer["packages"]}
