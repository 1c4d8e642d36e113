"""A Poetry project, with a lock of each version and without one."""

import hashlib
import os
import subprocess
import sys
from types import SimpleNamespace
from unittest import mock

import pytest
import tomlkit
from indexes import repository, source, wheel
from sides import NEW, OLD, built, planned, publish
from support import contents, write_files

from matrix.core.errors import InfraError, InputError
from matrix.environments.cache import Cache
from matrix.environments.sources import poetry_locking, poetry_syntax, read
from matrix.environments.sources.source import Selection

PYTHON = "{}.{}".format(*sys.version_info)
VERSIONS = ["1.1", "2.0", "2.1"]
OF_TORCH = {"sympy": ">=1", "triton": "3.6.0", "nvidia-nccl-cu12": "2.27.5"}


@pytest.fixture
def project(tmp_path, index, monkeypatch):
    publish(index.folder / "simple")
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setattr("matrix.environments.sources.discovery._active", list)
    return tmp_path / "project"


def pyproject(needs="", more="", python=f"~{PYTHON}"):
    about = '[tool.poetry]\nname = "job"\nversion = "1"\n'
    return f'{about}[tool.poetry.dependencies]\npython = "{python}"\ntorch = "{OLD}"\n{needs}\n{more}\n'


def a_source(name, url, priority):
    return f'[[tool.poetry.source]]\nname = "{name}"\nurl = "{url}"\npriority = "{priority}"\n'


def entry(name, version, **keys):
    return {"name": name, "version": version, "python-versions": "*", "groups": ["main"], "files": [], **keys}


def lock(version, *entries):
    """Before 2.1 there are no groups or markers, and in 1.1 the files have a table of their own."""
    torchs = [entry(name, specifier.lstrip(">=")) for name, specifier in OF_TORCH.items()]
    entries = [entry("torch", OLD, dependencies=OF_TORCH), *torchs, *entries]
    about = {"lock-version": version}
    if version == "1.1":
        about["files"] = {each["name"]: each["files"] for each in entries}
    lacks = {"1.1": ("groups", "markers", "files"), "2.0": ("groups", "markers"), "2.1": ()}[version]
    entries = [{key: value for key, value in each.items() if key not in lacks} for each in entries]
    return tomlkit.dumps({"package": entries, "metadata": about})


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("named", [[], ["poetry.lock"]])
def test_the_old_side_is_the_lock_and_only_what_torch_outgrows_moves(project, version, named):
    files = {"pyproject.toml": pyproject('tqdm = ">=1"'), "poetry.lock": lock(version, entry("tqdm", "1"))}
    before = contents(write_files(project, files))
    old, target = built(project, to=NEW, requirements=named)
    assert (old.torch.version, old.torch.dependencies.names) == (OLD, ["poetry.lock"])
    assert [(side.has["sympy"], side.has["tqdm"]) for side in (old, target)] == [("1", "1"), ("2", "1")]
    assert contents(project) == before
    # This index has no Poetry.
    assert "poetry.lock could not be made" in target.problem and "tqdm==1" in target.files["requirements.txt"]


@pytest.mark.parametrize("named", [[], ["pyproject.toml"]])
def test_a_project_without_a_lock_gets_what_its_ranges_admit(project, named):
    write_files(project, {"pyproject.toml": pyproject('tqdm = "^1"\nsympy = "~1.0"')})
    sides = built(project, to=NEW, requirements=named)
    assert [(side.has["sympy"], side.has["tqdm"]) for side in sides] == [("1", "1"), ("2", "1")]


def test_a_range_that_admits_the_newest_torch_is_no_pin(project):
    write_files(project, {"pyproject.toml": pyproject().replace(f'"{OLD}"', f'"^{OLD}"')})
    with pytest.raises(InputError, match=f"fresh install would give torch {NEW}.*--from"):
        planned(project, to=NEW)


@pytest.mark.parametrize(
    ("poetrys", "pips"),
    [
        ("^0.4.1", "<0.5.0,>=0.4.1"),
        ("~1.2", "<1.3,>=1.2"),
        ("2.7.1+cpu", "==2.7.1+cpu"),
        ("1.2.*", "==1.2.*"),
        ("*", ""),
        ("^1.2 || ^3", "<4,>=1.2"),
        ("^1.2, != 1.5", "!=1.5,<2.0,>=1.2"),
    ],
)
def test_a_range_is_translated(poetrys, pips):
    translated = poetry_syntax.specifier(poetrys)
    assert translated == pips


@pytest.mark.parametrize(
    ("asked", "python"), [("^3.12", "3.12"), ("~3.9 || ~3.12", "3.12"), ("3.12.4", "3.12")]
)
def test_both_sides_get_its_python(project, asked, python):
    write_files(project, {"pyproject.toml": pyproject(python=asked), "poetry.lock": lock("2.1")})
    assert [cell.torch.python_version for cell in planned(project, to=NEW)] == [python] * 2


def chosen(project, python="3.11", **selection):
    needs = read(project / "poetry.lock", project, Selection(**selection)).declared.needs
    others = (need for need in needs if need.name not in ("torch", *OF_TORCH) and need.holds_on(python))
    return sorted(f"{need.name}{need.version}" for need in others)


@pytest.mark.parametrize("version", VERSIONS)
def test_groups_extras_and_markers_are_those_of_poetry_install(project, version):
    needs = """
        lib = {version = "*", extras = ["fast"]}
        plot = {version = "*", optional = true}
        num = [{version = "^1", python = "<3.11"}, {version = "^2", python = ">=3.11"}]
        [tool.poetry.extras]
        viz = ["plot"]
        [tool.poetry.group.dev.dependencies]
        lint = "*"
        [tool.poetry.group.docs]
        optional = true
        dependencies = {book = "*"}
    """
    of_lib = {
        "num": "*",
        "speed": {"version": "*", "optional": True},
        "plot": {"version": "*", "optional": True, "markers": 'extra == "slow"'},
        "win": {"version": "*", "markers": 'sys_platform == "win32"'},
    }
    entries = [
        entry("lib", "1", dependencies=of_lib, extras={"fast": ["speed (>=1)"], "slow": ["plot"]}),
        entry("num", "1", markers='python_version < "3.11"'),
        entry("num", "2", markers='python_version >= "3.11"'),
        entry("speed", "1"),
        entry("win", "1", groups=["main", "docs"], markers={"main": 'sys_platform == "win32"'}),
        entry("plot", "1", markers='extra == "viz"'),
        entry("lint", "1", groups=["dev"]),
        entry("book", "1", groups=["docs"], dependencies={"win": "*"}),
    ]
    write_files(
        project, {"pyproject.toml": pyproject(needs, python="^3.10"), "poetry.lock": lock(version, *entries)}
    )
    usual = ["lib1", "lint1", "num2", "speed1"]
    assert chosen(project) == usual
    assert chosen(project, "3.10") == ["lib1", "lint1", "num1", "speed1"]
    assert chosen(project, extras=("viz",)) == sorted([*usual, "plot1"])
    assert chosen(project, groups=("docs",)) == sorted([*usual, "book1", "win1"])
    with pytest.raises(InputError, match="has no group 'doc'"):
        chosen(project, groups=("doc",))


def test_the_flag_that_gives_torch_is_named(project):
    text = pyproject(more='[tool.poetry.extras]\ncpu = ["torch"]')
    text = text.replace(f'"{OLD}"', f'{{version = "{OLD}", optional = true}}')
    write_files(project, {"pyproject.toml": text, "poetry.lock": lock("2.0")})
    with pytest.raises(InputError, match="torch only with one of --extra cpu"):
        planned(project, to=NEW)
    assert planned(project, to=NEW, extra=["cpu"])[0].torch.version == OLD


@pytest.mark.parametrize(
    ("setting", "code", "is_installed"),
    [("", "src/job/__init__.py", True), ("", "train.py", False), ("package-mode = false", "job.py", False)],
)
def test_the_project_itself_is_installed_if_it_is_a_package(project, setting, code, is_installed):
    text = pyproject().replace("[tool.poetry]\n", f"[tool.poetry]\n{setting}\n")
    write_files(project, {"pyproject.toml": text, "poetry.lock": lock("2.1"), code: ""})
    needs = planned(project, to=NEW)[0].torch.dependencies.declared.needs
    assert any(need.path == "." for need in needs) == is_installed


@pytest.mark.parametrize("version", [*VERSIONS, None])
def test_each_package_comes_from_its_own_source(project, index, tmp_path, monkeypatch, version):
    private = wheel(index.folder / "locked/ours/tqdm", "tqdm", "ours")
    url = f"{index.url}/files/{wheel(index.folder / 'files', 'linked', 'ours').name}"
    git = repository(source(tmp_path / "cloned.git", "cloned", "ours"))
    commit = subprocess.check_output(
        ["git", "rev-parse", "HEAD"], cwd=tmp_path / "cloned.git", text=True
    ).strip()
    source(project / "member", "member", "ours")
    monkeypatch.setenv("POETRY_HTTP_BASIC_OUR_OWN_USERNAME", "me")
    monkeypatch.setenv("POETRY_HTTP_BASIC_OUR_OWN_PASSWORD", "password7")
    needs = f'tqdm = {{version = "*", source = "our-own"}}\nlinked = {{url = "{url}"}}\n'
    needs += f'cloned = {{git = "{git}"}}\nmember = {{path = "member", develop = true}}'
    ours = f"{index.url}/locked/ours"
    write_files(project, {"pyproject.toml": pyproject(needs, a_source("our-own", ours, "explicit"))})
    digest = hashlib.sha256(private.read_bytes()).hexdigest()
    files = [{"file": private.name, "hash": f"sha256:{digest}"}]
    entries = [
        entry("tqdm", "1", files=files, source={"type": "legacy", "url": ours, "reference": "our-own"}),
        entry("linked", "1", source={"type": "url", "url": url}),
        entry(
            "cloned",
            "1",
            source={"type": "git", "url": git, "reference": "gone", "resolved_reference": commit},
        ),
        entry("member", "1", develop=True, source={"type": "directory", "url": "member"}),
    ]
    write_files(project, {"poetry.lock": lock(version, *entries)} if version else {})
    names = [each["name"] for each in entries]
    for side in built(project, to=NEW):
        assert [side.values[name] for name in names] == ["ours"] * 4
        assert "password7" not in str([side.lock, side.files, side.problem])
    assert not [path for path in index.asked if path.startswith(tuple(f"/simple/{name}" for name in names))]
    if version:
        write_files(project, {"poetry.lock": lock(version, *entries).replace(digest, "0" * 64)})
        with pytest.raises(InfraError, match="Hash mismatch"):
            built(project, to=NEW)


@pytest.mark.parametrize("priority", ["supplemental", "primary", "explicit"])
def test_an_upgrade_of_a_private_package_asks_no_stranger(project, index, priority):
    newer = [] if priority == "explicit" else ["tokenizers"]
    publish(index.folder / "ours", {"trainer": {"0.1": [], "0.2": newer}, "tokenizers": {"0.1": []}})
    publish(index.folder / "ours", {"tqdm": {"1": []}})
    ours = {"type": "legacy", "url": f"{index.url}/ours", "reference": "ours"}
    sources = a_source("ours", ours["url"], priority) + '[[tool.poetry.source]]\nname = "PyPI"'
    text = lock("2.1", entry("trainer", "0.1", source=ours), entry("tqdm", "1"))
    write_files(
        project, {"pyproject.toml": pyproject('trainer = "*"\ntqdm = "*"', sources), "poetry.lock": text}
    )
    target = built(project, upgrade=["trainer"])[1]
    assert (target.has["trainer"], target.values["tqdm"]) == ("0.2", "simple")
    assert not [path for path in index.asked if path.startswith(("/simple/trainer", "/simple/tokenizers"))]


@pytest.mark.parametrize(
    ("needs", "text", "said"),
    [
        ('tqdm = "^2"', lock("2.0", entry("tqdm", "1")), "out of date.*tqdm.*`poetry lock`"),
        ('tqdm = "*"', lock("2.1"), "out of date.*tqdm"),
        ("", lock("2.1").replace('"2.1"', '"3.0"'), "not a lock file of version 1 or 2"),
        ("", lock("2.1", {"name": "tqdm"}), "lacks the key 'version'"),
        ('tqdm = "newest"', lock("2.1"), "pyproject.toml: Poetry cannot read this.*newest"),
        ('tqdm = {version = "*", source = "ours"}', lock("2.1"), "has no source 'ours'"),
    ],
    ids=range(6),
)
def test_bad_files_are_refused(project, needs, text, said):
    write_files(project, {"pyproject.toml": pyproject(needs), "poetry.lock": text})
    with pytest.raises(InputError, match=said):
        planned(project, to=NEW)


@pytest.fixture
def poetry(project, tmp_path, monkeypatch):
    """The real one, which alone comes from the real index."""
    run, cache = poetry_locking.run_poetry, Cache()

    def run_poetry(*arguments):
        with mock.patch.dict(os.environ):
            del os.environ["UV_DEFAULT_INDEX"]
            run(*arguments)

    monkeypatch.setattr(poetry_locking, "run_poetry", run_poetry)
    yield lambda *words: run_poetry(SimpleNamespace(cache=cache, python=sys.executable), project, *words)
    cache.close()


@pytest.mark.slow
@pytest.mark.parametrize("is_locked", [True, False])
def test_poetry_accepts_the_targets_lock_and_it_has_the_versions_that_ran(project, index, poetry, is_locked):
    needs = (
        'torchvision = "^0.25"\nsympy = "1"\ntqdm = "*"\n[tool.poetry.group.dev.dependencies]\ntrainer = "*"'
    )
    text = pyproject(needs, a_source("ours", f"{index.url}/simple", "primary"), python="^3.9")
    write_files(project, {"pyproject.toml": text})
    if is_locked:
        poetry("lock")
        publish(index.folder / "simple", {"tqdm": {"3": []}})
    target = built(project, to=NEW)[1]
    assert (target.problem, set(target.files)) == (None, {"pyproject.toml", "poetry.lock"})
    assert (target.has["tqdm"], target.has["torchvision"]) == ("2", "0.28.0")
    write_files(project, target.files)
    poetry("check", "--lock")
    adopted = built(project, from_="project", to="project")[0]
    assert (adopted.torch.version, adopted.has) == (NEW, target.has | {"triton": "3.7.1"})
