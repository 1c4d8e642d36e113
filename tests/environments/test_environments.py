"""Building, sharing, borrowing and pruning environments; and the installed wheel."""

import contextlib
import json
import subprocess
import sys

import pytest
from support import (
    COMMAND,
    REPOSITORY,
    TORCH,
    environment,
    matrix,
    run,
    write_files,
    write_scenario,
    write_wheel,
)
from uv import find_uv_bin

from matrix.environments import existing
from matrix.environments.cache import Cache

BUILD = ["envs", "build", "leaf-all-gather", "--backend", "gloo", "--torch"]


def test_a_build_that_fails_leaves_nothing_and_one_cut_short_is_redone(tmp_path):
    def fails(folder):
        (folder / "debris").mkdir()
        raise KeyboardInterrupt

    name = "packages-0123456789ab"
    with contextlib.closing(Cache(tmp_path)) as cache:
        with pytest.raises(KeyboardInterrupt):
            cache.ensure(name, fails, print)
        assert cache.entries() == []
        (cache.ensure(name, lambda folder: {}, print) / "matrix-ready.json").rename(
            cache.path_of(name) / "debris"
        )
        assert not (cache.ensure(name, lambda folder: {}, print) / "debris").exists()


@pytest.mark.slow
def test_two_builds_that_race_build_once(own_cache):
    options = {
        "env": environment(**own_cache),
        "stdout": subprocess.PIPE,
        "stderr": subprocess.STDOUT,
        "text": True,
    }
    racers = [subprocess.Popen([*COMMAND, *BUILD, TORCH], **options) for _ in range(2)]
    said = "".join(racer.communicate()[0] for racer in racers)
    assert [racer.returncode for racer in racers] == [0, 0] and said.count("MB on disk") == 1
    assert f"torch {TORCH}, Python 3.11" in matrix("envs", "list", env=own_cache).stdout
    assert "removed" in matrix("envs", "prune", TORCH, env=own_cache).stdout
    assert "0 environments" in matrix("envs", "list", env=own_cache).stdout


@pytest.mark.slow
def test_a_wheel_an_index_and_an_interpreter_that_is_never_modified(tmp_path, python, own_cache):
    (tmp_path / "index").mkdir()
    wheel = write_wheel(tmp_path / "index", python)
    venv = tmp_path / "my env"
    subprocess.run([python, "-m", "venv", "--without-pip", "--system-site-packages", venv], check=True)
    (venv / "lib/python3.11/site-packages/mine.py").write_text("")
    before = sorted(venv.rglob("*"))
    libraries = {"LD_LIBRARY_PATH": str(python.parent.parent / "lib")}
    labels = [
        {"label": "wheel", "wheel": str(wheel), "env": libraries},
        {"label": "index", "index": "index", "packages": ["toolz==0.12.0"], "env": libraries},
        {"label": "own", "python": "my env"},
    ]
    (tmp_path / "config.yaml").write_text(json.dumps({"torch": labels}))
    code = "import importlib.util as u, six\nprint('toolz', bool(u.find_spec('toolz')))\n"
    code += "if u.find_spec('mine'): import mine"
    folder = write_scenario(tmp_path, "s", code, requires={"packages": ["six"]})
    finished = run(
        tmp_path / "run",
        folder,
        "--config",
        tmp_path / "config.yaml",
        torch=None,
        world_size=1,
        env=own_cache,
    )
    assert [(c["verdict"], (c["build"] or c).get("source") or c["reason"]) for c in finished.cells] == [
        ("passed", "wheel"),
        ("passed", "index"),
        ("passed", "python"),
    ]
    assert ["toolz True" in finished.log(cell) for cell in finished.cells] == [False, True, False]
    assert sorted(venv.rglob("*")) == before


def test_what_the_user_has_at_home_does_not_count_as_part_of_a_build(tmp_path, python, monkeypatch):
    about = "Name: mine\nVersion: 1"
    write_files(
        tmp_path, {f"{at}/mine-1.dist-info/METADATA": about for at in (".", "lib/python3.11/site-packages")}
    )
    monkeypatch.setenv("PYTHONUSERBASE", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert "mine" not in existing.versions(str(python)) and "mine" in existing.versions(sys.executable)


def test_a_package_that_cannot_be_had_is_our_failure_not_torchs(tmp_path):
    folder = write_scenario(tmp_path, "s", "", requires={"packages": ["toolz==0.0.0.404"]})
    finished = run(tmp_path / "run", folder)
    assert (finished.cells[0]["verdict"], finished.process.returncode) == ("infra-error", 3)
    assert "toolz" in finished.cells[0]["reason"]


def test_the_wheel_carries_the_catalogue_and_runs_from_any_folder(tmp_path):
    uv = find_uv_bin()
    subprocess.run([uv, "build", "--quiet", "--wheel", "--out-dir", tmp_path, REPOSITORY], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    target = tmp_path / "site"
    subprocess.run(
        [uv, "pip", "install", "-q", "--no-deps", "--python", sys.executable, "--target", target, wheel],
        check=True,
    )
    finished = run(tmp_path / "run", "leaf-all-gather", cwd="/", env={"PYTHONPATH": str(target)})
    assert finished.cells[0]["verdict"] == "reproduced"
    located = matrix(
        "identify",
        finished.folder / finished.cells[0]["attempts"][0]["ranks"][0]["log"],
        cwd="/",
        env={"PYTHONPATH": str(target)},
    )
    assert f"script: {target}/matrix/catalogue/leaf-" in located.stdout
