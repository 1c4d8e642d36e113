"""Nothing leaves the cache's folder but what we made, and --dry-run names all of that."""

import contextlib
import shutil

import pytest
from support import contents, matrix, write_files

from matrix.core.errors import InfraError
from matrix.environments.cache import Cache

FIRST, SECOND, CUT_SHORT, THEIRS = (f"packages-{digit * 12}" for digit in "0123")
USERS = ["envs/my-conda-env/bin/python", f"envs/{THEIRS}/notes", "envs/list.txt", "wheels/a.whl"]
USERS += ["conda/packages/a", "uv/a", "pins/a.json", f"compiled/{FIRST}/a.so", "elsewhere/a"]


def fill(folder):
    write_files(folder, {"lib/a.py": ""})
    return {"packages": ["a==1"]}


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MATRIX_CACHE_DIR", str(write_files(tmp_path, dict.fromkeys(USERS, "mine"))))
    with contextlib.closing(Cache()) as cache:
        for name in (FIRST, SECOND, CUT_SHORT):
            cache.ensure(name, fill, print)
            write_files(cache.store("compiled"), {f"{name}/a.so": ""})
    (cache.path_of(CUT_SHORT) / "matrix-ready.json").unlink()
    (cache.path_of(FIRST) / "link").symlink_to(tmp_path / "elsewhere")
    shutil.copytree(cache.path_of(SECOND), cache.path_of("my-copy"))
    cache.path_of(f"packages-{'4' * 12}").symlink_to(cache.path_of("my-copy"))
    cache.pin("key", 1)
    write_files(cache.store("uv"), {"a": ""})
    cache.store("conda").symlink_to(tmp_path / "elsewhere")
    return cache


def files(cache):
    return {path for path in contents(cache.folder) if not path.is_relative_to(cache.folder / "locks")}


@pytest.mark.parametrize(("names", "in_use", "left"), [([], None, 0), ([FIRST], None, 2), ([], SECOND, 1)])
def test_a_dry_run_names_exactly_what_then_goes_and_none_of_it_is_the_users(cache, names, in_use, left):
    assert "3 environments" in (listed := matrix("envs", "list").stdout) and "my-" not in listed
    with contextlib.closing(cache):
        if in_use:
            cache.ensure(in_use, fill, print)
        before, foretold = files(cache), matrix("envs", "prune", "--dry-run", *names).stdout
        assert files(cache) == before
        assert matrix("envs", "prune", *names).stdout == foretold.replace("would remove", "removed")
    named = [line.split(": ")[1] for line in foretold.splitlines() if line.startswith("would")]
    assert before - files(cache) == {path for path in before if any(map(path.is_relative_to, named))}
    assert len(cache.entries()) == left and not cache.store("uv").exists()
    assert all((cache.folder / name).read_text() == "mine" for name in USERS)
    assert cache.is_built("my-copy") and cache.is_built(f"packages-{'4' * 12}")


def test_a_build_deletes_no_folder_that_is_in_its_way(cache, tmp_path):
    with contextlib.closing(cache), pytest.raises(InfraError, match="is in the way"):
        cache.ensure(THEIRS, fill, print)
    other = Cache(write_files(tmp_path / "other", {"matrix-store/uv/a": "mine"}))
    with pytest.raises(InfraError, match="is in the way"):
        other.pin("key", 1)
    assert list(other.prune([], dry_run=False)) == []
    assert (cache.path_of(THEIRS) / "notes").exists() and (other.folder / "matrix-store/uv/a").exists()
