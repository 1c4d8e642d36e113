"""`--quick` and `--frameworks`, and fixtures for the tests that build environments."""

import subprocess
from pathlib import Path

import pytest
from indexes import python_with_torch, served
from support import TORCH, matrix

from matrix.environments.cache import Cache


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Only the tests that need neither Ray nor torch.")
    parser.addoption("--frameworks", action="store_true", help="Also the jobs that install large frameworks.")


def pytest_configure(config):
    if config.getoption("quick"):
        config.option.markexpr = " and ".join(
            filter(None, ["quick", config.option.markexpr and f"({config.option.markexpr})"])
        )


def pytest_itemcollected(item):
    if item.path.parent.name == "unit":
        item.add_marker(pytest.mark.quick)


def pytest_collection_modifyitems(config, items):
    if not config.getoption("frameworks"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("frameworks")])
        items[:] = [item for item in items if not item.get_closest_marker("frameworks")]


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
        monkeypatch.setenv("MATRIX_CACHE_DIR", str(tmp_path / "cache"))
        yield server
