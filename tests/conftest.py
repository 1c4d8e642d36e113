"""Which tests run, and fixtures for the tests that build environments."""

import os
import subprocess
import sys
from pathlib import Path

import forked
import pytest
from indexes import python_with_torch, served
from support import TORCH, matrix

from matrix.environments.cache import Cache


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Only the tests that need neither Ray nor torch.")
    parser.addoption("--all", action="store_true", help="Also the slow tests, as when a path is named.")
    parser.addoption("--frameworks", action="store_true", help="Also the jobs that install large frameworks.")
    parser.addoption(
        "--gpu", metavar="PYTHON", help="Also the tests on a real GPU, with this Python's torch."
    )


def pytest_configure():
    # Many images set it, and then each process of each run would compile our package anew.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False


def pytest_xdist_auto_num_workers():
    """More than the cores, since many tests wait, as for a hang."""
    return min(len(os.sched_getaffinity(0)) + 2, 8)


def pytest_itemcollected(item):
    if item.path.parent.name == "unit":
        item.add_marker(pytest.mark.quick)


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item, config)])
    items[:] = [item for item in items if is_wanted(item, config)]


def is_wanted(item, config):
    if item.get_closest_marker("quick"):
        return True
    if config.getoption("quick"):
        return False
    for option in ("frameworks", "gpu"):
        if item.get_closest_marker(option):
            return config.getoption(option)
    if item.get_closest_marker("slow"):
        return config.getoption("all") or config.args_source is config.ArgsSource.ARGS
    return True


@pytest.fixture(scope="session", autouse=True)
def fork_server():
    """Started before any test has changed a variable."""
    forked.start_server()


@pytest.fixture(autouse=True)
def quick_means_no_ray_and_no_torch(request, tmp_path_factory, monkeypatch):
    """A command that a quick test runs can neither start Ray nor build a torch."""
    if not request.node.get_closest_marker("quick"):
        yield
        return
    folder = tmp_path_factory.mktemp("quick")
    for name in ("ray", "rattler"):
        (folder / f"{name}.py").write_text(f"raise SystemExit('a quick test imported {name}')")
    monkeypatch.setenv("PYTHONPATH", str(folder))
    monkeypatch.setenv("MATRIX_CACHE_DIR", str(folder / "cache"))
    yield
    assert not (folder / "cache" / "envs").exists()


@pytest.fixture(scope="module")
def python():
    built = matrix("envs", "build", "leaf-all-gather", "--backend", "gloo", "--torch", TORCH)
    assert built.returncode == 0, built.stderr
    return Path(built.stdout.split()[-1])


@pytest.fixture
def own_cache(tmp_path, python):
    """Empty, but for the downloads."""
    downloads = Cache().store("conda")
    downloads.mkdir(exist_ok=True)
    Cache(tmp_path / "cache").store("conda").symlink_to(downloads)
    yield {"MATRIX_CACHE_DIR": str(tmp_path / "cache")}
    subprocess.run(["rm", "-rf", tmp_path / "cache"], check=True)


@pytest.fixture(scope="session")
def torches(tmp_path_factory):
    """Two interpreters, each with a torch that is only a version."""
    return [python_with_torch(tmp_path_factory.mktemp("torch"), each) for each in ("2.10.0", "2.13.0")]


@pytest.fixture
def index(tmp_path, monkeypatch):
    """A server on the loopback, whose /simple stands for PyPI, and a cache of the test's own."""
    with served(tmp_path / "served") as server:
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"{server.url}/simple")
        monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
        for name in ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS", "VIRTUAL_ENV", "CONDA_PREFIX"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("MATRIX_CACHE_DIR", str(tmp_path / "cache"))
        yield server
