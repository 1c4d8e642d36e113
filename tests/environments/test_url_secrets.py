"""A token in the path of a package's URL is used, and is neither stored nor shown."""

import contextlib
import json
import shutil

import psutil
import pytest
from indexes import install, wheel
from support import TORCH, matrix, run, write_files, write_scenario, write_wheel

from matrix.core.errors import InfraError
from matrix.core.redaction import Redactor
from matrix.core.url_secrets import hidden, teach
from matrix.environments.cache import Cache

TOKEN = "Canary7Qx9TokenZ"


def leaks(*folders):
    """uv's own cache is closed to other users, and a wheel's METADATA is not ours."""
    files = (
        path for folder in folders for path in folder.rglob("*") if path.is_file() and path.name != "METADATA"
    )
    ours = (path for path in files if "/matrix-store/uv/" not in str(path) and path.stat().st_size < 1 << 20)
    return [path for path in ours if TOKEN.encode() in path.read_bytes()]


def watch_arguments(index):
    seen = []

    def look():
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                seen.extend(process.cmdline() if process.name() == "uv" else ())

    index.on_request = look
    return seen


@pytest.mark.parametrize(
    "token", [TOKEN, "a1B2c3", "0123456789abcdef", "only-lower-case", "TOKEN", "eyJh.eyJz%3D"]
)
@pytest.mark.parametrize(
    "url",
    ["https://h.invalid/{}/a-1.tar.gz", "https://h.invalid/t/{}/simple/", "git+https://h.invalid/{}/a@v1"],
)
@pytest.mark.quick
def test_any_spelling_of_a_token_is_hidden(url, token):
    teach(redactor := Redactor(), text := f"-i {url.format(token)} # ours")
    assert [token in hide(text) for hide in (hidden, redactor, redactor.name)] == [False] * 3


@pytest.mark.quick
def test_what_is_no_secret_stays():
    text = """git+https://github.com/Dao-AILab/flash-attention@v2.7.4 https://h.invalid/whl/nightly/cu126,
    https://h.invalid/simple/flash-attn/flash_attn-2.7-py3-none-any.whl https://h.invalid/${TOKEN}/simple"""
    teach(redactor := Redactor(), text + " git+https://h.invalid/ml-platform-team/train.git")
    assert hidden(text) == redactor(text) == text
    assert redactor("/home/ml-platform-team/train") == "/home/ml-platform-team/train"


@pytest.mark.parametrize("way", ["url", "index-url", "find-links", "package", "source", "metadata"])
def test_it_installs_also_from_the_stored_pin(tmp_path, index, torches, capsys, way):
    private, arguments = f"{index.url}/{TOKEN}", watch_arguments(index)
    file = wheel(index.folder / TOKEN / "lib", "lib", "ours")
    direct = f"lib @ {private}/lib/{file.name}"
    outer = wheel(index.folder / TOKEN, "outer", needs=[direct])
    lines = {"url": direct, "index-url": f"-i {private}\nlib", "find-links": f"-f {private}/lib/\nlib"}
    lines |= {"source": "lib", "metadata": f"{private}/{outer.name}"}
    settings = '[tool.uv.sources]\nlib = {index = "i"}\n'
    settings += f'[[tool.uv.index]]\nname = "i"\nurl = "{private}"\nexplicit = true'
    project = write_files(
        tmp_path / "project", {"r.txt": lines.get(way, ""), "pyproject.toml": settings * (way == "source")}
    )
    keys = {
        "project": str(project),
        "requires": {"packages": [direct]} if way == "package" else {"requirements": "r.txt"},
    }
    for _ in ("resolved", "pinned"):
        assert install(tmp_path, torches[0], **keys)["lib"] == "ours"
        assert leaks(Cache().folder) == []
        shutil.rmtree(Cache().folder / "envs")
    assert Cache().store("uv").stat().st_mode & 0o077 == 0
    shutil.rmtree(Cache().store("uv"))
    file.write_text("no wheel")
    with pytest.raises(InfraError) as failure:
        install(tmp_path, torches[0], **keys)
    assert arguments and TOKEN not in f"{failure.value} {capsys.readouterr()} {arguments}"


@pytest.mark.slow
def test_a_run_and_its_resumption_with_a_private_torch_and_private_packages(
    tmp_path, python, own_cache, index
):
    private, arguments = f"{index.url}/{TOKEN}", watch_arguments(index)
    (index.folder / TOKEN / "torch").mkdir(parents=True)
    write_wheel(index.folder / TOKEN / "torch", python)
    for name in ("numpy", "setuptools", "packaging", "wheel"):
        wheel(index.folder / "simple" / name, name)
    specs = {
        name: f"{name} @ {private}/{wheel(index.folder / TOKEN, name).name}"
        for name in ("labels", "listed", "own")
    }
    label = {"label": "ours", "index": private, "packages": [specs["labels"]]}
    label["env"] = {"LD_LIBRARY_PATH": str(python.parent.parent / "lib")}
    write_files(tmp_path, {"config.yaml": json.dumps({"torch": [label]}), "r.txt": specs["listed"]})
    code = f"from importlib.metadata import version\nprint(*map(version, {list(specs)}), {private!r})"
    write_scenario(
        tmp_path,
        "s",
        code,
        prelude="",
        needs_group=False,
        requires={"packages": [specs["own"]], "requirements": "../r.txt"},
    )
    options = {"torch": None, "cwd": tmp_path, "env": own_cache}
    first = run(tmp_path / "run", "s", "--config", "config.yaml", world_size=1, **options)
    said = [first.process, matrix("plan", "s", "--config", "config.yaml", cwd=tmp_path, env=own_cache)]
    said += [matrix("envs", "list", env=own_cache)]
    assert leaks(Cache(tmp_path / "cache").store("pins"), *tmp_path.glob("cache/envs/packages-*")) == []
    said += [matrix("envs", "prune", "packages-*", env=own_cache)]
    resumed = run(tmp_path / "run", "--resume", world_size=2, **options)
    assert {(cell["world_size"], cell["verdict"]) for cell in resumed.cells} >= {(2, "passed")}, (
        resumed.process
    )
    assert TORCH in said[2].stdout and resumed.log(resumed.cells[-1]).startswith("1 1 1 http")
    assert leaks(resumed.folder, *tmp_path.glob("cache/envs/*/lib/*/site-packages/*.dist-info")) == []
    assert TOKEN not in f"{said} {resumed.process} {arguments}"
