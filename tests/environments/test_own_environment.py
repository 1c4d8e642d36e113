"""The old side is the project as it is, and the target is the smallest change that admits the new torch."""

import subprocess
import sys

import pytest
from indexes import python_with_torch, repository, source, wheel
from sides import NEW, OLD, built, planned, publish
from support import contents, write_files
from uv import find_uv_bin

from matrix.core.errors import Conflict, InfraError, InputError

FREEZE = f"""
    torch=={OLD}
    torchvision==0.25.0
    torchcodec==0.10.0
    triton==3.6.0
    nvidia-nccl-cu12==2.27.5
    sympy==1
    tqdm==1
"""
AS_IT_IS = {"torchvision": "0.25.0", "torchcodec": "0.10.0", "triton": "3.6.0", "sympy": "1", "tqdm": "1"}
MOVED = {"torchvision": "0.28.0", "torchcodec": "0.16.0", "triton": "3.7.1", "sympy": "2", "tqdm": "1"}
PYTHON = "{}.{}".format(*sys.version_info)


@pytest.fixture
def project(tmp_path, index, monkeypatch):
    publish(index.folder / "simple")
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setattr(
        "matrix.environments.sources.discovery.shutil.which", lambda name: name == "git" and name
    )
    return tmp_path / "project"


def uv(project, *words):
    words = [find_uv_bin(), *words, "--quiet", "--no-cache", "--python", sys.executable]
    subprocess.run(words, cwd=project, check=True)


def pyproject(needs, more=""):
    about = f'name = "job"\nversion = "1"\nrequires-python = ">={PYTHON}"\ndependencies = {needs}'
    return f"[project]\n{about}\n{more}"


def write_as(form, project):
    needs = FREEZE.split()
    if form in ("requirements.txt", "pylock.toml"):
        write_files(project, {"requirements.txt": FREEZE})
        if form == "pylock.toml":
            uv(project, "pip", "compile", "requirements.txt", "-o", form)
    elif form == "-e .":
        write_files(source(project, "job", "ours", needs), {"requirements.txt": form})
    else:
        write_files(project, {"pyproject.toml": pyproject(needs)})
        if form == "uv.lock":
            uv(project, "lock")


@pytest.mark.parametrize("form", ["requirements.txt", "-e .", "pyproject.toml", "pylock.toml", "uv.lock"])
def test_what_follows_torch_or_is_outgrown_moves_and_nothing_else(project, form):
    write_as(form, project)
    before = contents(project)
    old, target = built(project, to=NEW)
    itself = {"job": "1"} if form == "-e ." else {}
    assert (old.torch.version, old.has, target.has) == (OLD, AS_IT_IS | itself, MOVED | itself)
    assert old.torch.dependencies.names == [form.replace("-e .", "requirements.txt")]
    assert "nvidia-nccl-cu13==2.29.7" in target.lock["resolved"] and "nccl-cu12" not in str(target.lock)
    assert contents(project) == before and target.problem is None and old.lock["notes"] == []


@pytest.mark.parametrize("form", ["requirements.txt", "-e .", "pyproject.toml", "pylock.toml", "uv.lock"])
def test_a_project_that_adopts_the_targets_lock_has_the_target(project, form):
    write_as(form, project)
    target = built(project, to=NEW)[1]
    write_files(project, target.files)
    adopted = built(project, to=NEW)[0]
    assert (adopted.torch.version, adopted.has, adopted.lock["notes"]) == (NEW, target.has, [])
    if form == "uv.lock":
        uv(project, "lock", "--check")
    if form == "-e .":
        uv(project, "pip", "compile", "requirements.txt")


@pytest.mark.parametrize(("asked", "moved"), [("sympy<3", "2"), ("sympy<2", "2"), ("sympy~=1.0", "2")])
@pytest.mark.parametrize("locked", [False, True])
def test_a_range_holds_for_as_long_as_torch_lets_it(project, asked, moved, locked):
    write_files(project, {"pyproject.toml": pyproject([f"torch=={OLD}", asked, "tqdm<2"])})
    if locked:
        uv(project, "lock", "--upgrade-package", "sympy==1")
    target = built(project, to=NEW)[1]
    assert (target.has["sympy"], target.has["tqdm"], target.problem) == (moved, "1", None)


def test_what_must_rise_takes_the_lowest_version_that_fits_and_what_is_new_the_newest(project, index):
    needs = {"1": ["sympy==1"], "2": ["sympy==1"], "3": ["sympy", "tqdm"], "4": ["sympy", "tqdm"]}
    publish(index.folder / "simple", {"lib": needs})
    write_files(project, {"requirements.txt": f"torch=={OLD}\nlib==1"})
    target = built(project, to=NEW)[1]
    assert [target.has[name] for name in ("lib", "sympy", "tqdm")] == ["3", "2", "2"]


def test_an_unpinned_package_keeps_the_old_sides_version(project, index):
    publish(index.folder / "simple", {"lib": {"1": ["torch"], "2": [f"torch>={NEW}"]}})
    write_files(project, {"requirements.txt": f"torch=={OLD}\nlib"})
    assert [side.has["lib"] for side in built(project, to=NEW)] == ["1", "1"]


@pytest.mark.parametrize(
    ("lines", "named"),
    [
        ("serving==1", f"serving depend on torch=={OLD}"),
        ("tqdm==404", "tqdm==404"),
        ("tqdm==1\ntqdm==2", "tqdm"),
    ],
)
def test_the_package_in_the_way_is_named(project, lines, named):
    write_files(project, {"requirements.txt": f"torch=={OLD}\n{lines}"})
    with pytest.raises(Conflict, match=named):
        built(project, to=NEW)


@pytest.mark.parametrize("form", ["requirements.txt", "uv.lock"])
@pytest.mark.parametrize(("was", "spec", "now"), [("1", "trainer", "2"), ("2", "trainer==1", "1")])
def test_an_upgrade_moves_its_package_and_what_that_needs(project, form, was, spec, now):
    needs = [f"torch=={OLD}", f"trainer=={was}", f"tokenizers=={was}", "tqdm==1"]
    write_files(project, {"requirements.txt": "\n".join(needs), "pyproject.toml": pyproject(needs)})
    if form == "uv.lock":
        uv(project, "lock")
    old, target = built(project, upgrade=[spec])
    assert target.has == old.has | {"trainer": now, "tokenizers": now}
    assert (target.torch.version, target.torch.label, target.problem) == (OLD, "project+trainer", None)


def test_a_labels_packages_and_the_files_are_resolved_together(project):
    label = f"torch: [{{label: ours, version: {NEW}, packages: [trainer==2]}}]"
    write_files(
        project, {"requirements.txt": f"torch=={OLD}\ntrainer==1\ntokenizers==1", "config.yaml": label}
    )
    target = built(project, to="ours", config="config.yaml")[1]
    assert (target.has["trainer"], target.has["tokenizers"]) == ("2", "2")


@pytest.mark.parametrize("locked", [False, True])
def test_extras_and_groups_are_those_of_uv_sync(project, locked):
    more = f'[project.optional-dependencies]\ncpu = ["torch=={OLD}"]\nall = ["job[cpu]"]\n'
    write_files(
        project,
        {"pyproject.toml": pyproject([], more + '[dependency-groups]\ndev = ["tqdm"]\nml = ["tokenizers"]')},
    )
    if locked:
        uv(project, "lock")
    with pytest.raises(InputError, match="torch only with one of --extra cpu"):
        planned(project, to=NEW)
    for side in built(project, to=NEW, extra=["all"]):
        assert "tqdm" in side.has and "tokenizers" not in side.has
    assert "tokenizers" in built(project, to=NEW, extra=["cpu"], group=["ml"])[1].has


def test_a_lock_keeps_its_private_index_its_workspace_and_its_hashes(project, index):
    private = wheel(index.folder / "ours/tqdm", "tqdm", "ours")
    source(project / "member", "member", "ours", [f"torch=={OLD}"])
    settings = '[tool.uv.workspace]\nmembers = ["member"]\n[tool.uv.sources]\nmember = {workspace = true}\n'
    settings += 'tqdm = {index = "ours"}\n[[tool.uv.index]]\nname = "ours"\n'
    settings += f'url = "{index.url}/ours"\nexplicit = true'
    write_files(project, {"pyproject.toml": pyproject(["member", "tqdm"], settings)})
    uv(project, "lock")
    sides = built(project, to=NEW)
    assert [(side.values["tqdm"], side.values["member"]) for side in sides] == [("ours", "ours")] * 2
    assert set(sides[1].files) == {"uv.lock", "member/pyproject.toml"}
    assert not [path for path in index.asked if path.startswith(("/simple/tqdm", "/simple/member"))]
    lock, line = project / "uv.lock", f'{private.name}"'
    lock.write_text(lock.read_text().replace(line, f'{line}, hash = "sha256:{"0" * 64}"'))
    with pytest.raises(InfraError, match="Hash mismatch"):
        built(project, to=NEW)


def test_a_lock_that_is_out_of_date_is_refused(project):
    write_as("uv.lock", project)
    write_files(project, {"pyproject.toml": pyproject([f"torch=={NEW}"])})
    with pytest.raises(InputError, match=f"out of date, since pyproject.toml asks for torch=={NEW}"):
        planned(project, to=NEW)


@pytest.mark.parametrize(
    "settings",
    [
        '[tool.uv]\nrequired-version = "==0.8.4"',
        f'[tool.uv]\nconstraint-dependencies = ["torch=={OLD}"]',
        f'[tool.uv]\noverride-dependencies = ["torch=={OLD}"]',
        '[tool.uv.pip]\ngenerate-hashes = true\nuniversal = true\noutput-file = "elsewhere.txt"',
        '[tool.uv.sources]\ntorch = [\n{index = "x"},\n]\n[[tool.uv.index]]\nname = "x"\n'
        'url = "http://127.0.0.1:9/whl/cpu"\nexplicit = true',
    ],
)
def test_uvs_settings_do_not_stand_in_the_way(project, settings):
    write_files(
        project, {"requirements.txt": f"torch=={OLD}\ntqdm==1", "pyproject.toml": pyproject([], settings)}
    )
    target = built(project, to=NEW)[1]
    assert target.has["tqdm"] == "1" and f"torch=={NEW}" in target.lock["resolved"]


def test_a_setup_script_can_import_torch_and_is_built_for_each(project):
    backend = "import torch.version\n" + source(project, "job").joinpath("own.py").read_text()
    write_files(project, {"own.py": backend, "requirements.txt": "-e ."})
    assert [side.values["job"] for side in built(project, from_=OLD, to=NEW)] == [OLD, NEW]


def test_a_public_name_goes_on_past_pytorchs_index_and_a_private_one_does_not(project, index):
    publish(index.folder / "cpu", {"tqdm": {"1": []}, "torch": {OLD: []}, "trainer": {"1": []}})
    option = f"--extra-index-url {index.url}/cpu\ntorch=={OLD}\n"
    write_files(project, {"requirements.txt": option + "tqdm==2\ntrainer"})
    for side in built(project, to=NEW):
        assert (side.has["tqdm"], side.values["trainer"]) == ("2", "cpu")
    write_files(project, {"requirements.txt": option + "trainer==2"})
    with pytest.raises(Conflict, match="trainer"):
        built(project, to=NEW)
    assert not [path for path in index.asked if path.startswith("/simple/trainer")]


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("pip.conf", "[global]\nextra-index-url = {url}/ours"),
        ("pip.conf", "[install]\nextra_index_url =\n  file:///nowhere\n  file://{folder}/ours"),
        ("pip.conf", "[global]\nno-index = yes\nfind-links = {folder}/ours/trainer"),
        ("uv.toml", '[[index]]\nurl = "{url}/ours"'),
    ],
)
def test_the_indexes_of_pip_and_uv_are_used(project, index, monkeypatch, file, text):
    publish(index.folder / "ours", {"trainer": {"0.1": []}})
    (index.folder / "ours/trainer/index.html").write_text('<a href="trainer-0.1-py3-none-any.whl">it</a>')
    text = text.format(url=index.url, folder=index.folder)
    write_files(project, {file: text, "requirements.txt": f"torch=={OLD}\ntrainer"})
    monkeypatch.setenv("PIP_CONFIG_FILE", str(project / "pip.conf"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(project))
    monkeypatch.delenv("PIP_NO_INDEX", raising=False)
    (project / "pip.conf").touch()
    assert [side.values["trainer"] for side in built(project, to=NEW)] == ["ours", "ours"]


def test_a_wheelhouse_for_another_python_hides_nothing(project, index, monkeypatch):
    file = wheel(index.folder / "house/tqdm", "tqdm", "house")
    file = file.rename(str(file).replace("py3-none", "cp27-cp27m"))
    write_files(file.parent, {"index.html": f'<a href="{file.name}">it</a>'})
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", file.parents[1].as_uri())
    write_files(project, {"requirements.txt": f"torch=={OLD}\ntqdm==1"})
    assert [side.values["tqdm"] for side in built(project, to=NEW)] == ["simple", "simple"]


def test_without_an_index_that_has_torch_a_package_must_still_admit_it(project, index):
    write_files(project, {"requirements.txt": f"--no-index\n-f {index.folder}/simple/serving\nserving"})
    with pytest.raises(Conflict, match=f"serving 1 needs torch=={OLD}"):
        built(project, from_=OLD, to=NEW)


def venv(project, *specs):
    python = python_with_torch(project / ".venv", OLD) / "bin/python"
    subprocess.run(
        [find_uv_bin(), "pip", "install", "-qn", "--no-deps", "--python", python, *specs], check=True
    )
    return next(project.glob(".venv/lib/*/site-packages"))


def test_a_target_inherits_the_very_packages_of_an_interpreter(project, index, tmp_path):
    private = wheel(tmp_path, "private", "ours")
    site = venv(project, private, *FREEZE.split()[1:])
    private.unlink()
    (site / "tqdm.txt").write_text("patched")
    before, index.asked[:] = contents(project), []
    old, target = built(project, to=NEW)
    assert (old.torch.source, old.torch.version, old.has) == ("python", OLD, {})
    assert target.has == MOVED | {"private": "1", "present": "1"}
    assert (target.values["tqdm"], target.values["private"]) == ("patched", "ours")
    assert target.torch.python_version == "{}.{}.{}".format(*sys.version_info)
    assert not (target.folder / "torch").exists() and contents(project) == before
    assert not [path for path in index.asked if "private" in path or "tqdm" in path]


def test_an_inherited_package_that_is_in_the_way_moves_only_when_asked(project, index):
    venv(project, "serving")
    publish(index.folder / "simple", {"serving": {"2": ["torch"]}})
    with pytest.raises(Conflict, match=f"serving 1 needs torch=={OLD}.* give --upgrade serving"):
        built(project, to=NEW)
    assert built(project, to=NEW, upgrade=["serving"])[1].has["serving"] == "2"


def test_an_extension_of_the_old_torch_is_not_inherited(project):
    site = venv(project, "tqdm==1")
    (site / "fast.so").write_bytes(b"\x7fELF\0libc10.so\0")
    with (site / "tqdm-1.dist-info/RECORD").open("a") as record:
        record.write("fast.so,,\n")
    with pytest.raises(Conflict, match="tqdm is compiled against the old torch"):
        built(project, to=NEW)
    assert not (built(project, to=NEW, upgrade=["tqdm==1"])[1].folder / "fast.so").exists()


def test_an_upgrade_in_an_interpreter_goes_beside_it(project):
    venv(project, "trainer==1", "tokenizers==1", "sympy==1")
    target = built(project, upgrade=["trainer"])[1]
    assert (target.torch.source, target.has) == ("python", {"trainer": "2", "tokenizers": "2"})


@pytest.mark.parametrize(
    ("files", "options", "pythons"),
    [
        ({}, {}, ("3.11", "3.11")),
        ({".python-version": "\ufeff# ours\r\n3.12\r\n"}, {}, ("3.12", "3.12")),
        ({".python-version": "3.12"}, {"python": "3.10"}, ("3.10", "3.10")),
        ({".python-version": "3.9"}, {"from_": "2.7.1"}, ("3.9", "3.10")),
        ({}, {"from_": "2.1.2"}, ("3.11", "3.11")),
        (
            {"requirements.txt": "-e .", "pyproject.toml": '[project]\nrequires-python = ">=3.12"'},
            {"from_": OLD, "requirements": ["requirements.txt"]},
            ("3.12", "3.12"),
        ),
    ],
)
def test_both_sides_get_the_projects_python_unless_torch_has_outgrown_it(project, files, options, pythons):
    write_files(project, {"requirements.txt": f"torch=={OLD}"} | files)
    usual = {"2.1.2": "3.10"}
    torches = [cell.torch for cell in planned(project, to=NEW, **options)]
    assert tuple(each.python_version or usual.get(each.version, "3.11") for each in torches) == pythons


def test_a_torch_before_2_shares_a_python_with_the_target_if_it_has_one(project):
    write_files(
        project, {"pyproject.toml": '[project]\nrequires-python = ">=3.8"\ndependencies = ["torch==1.12.1"]'}
    )
    assert [cell.torch.python_version for cell in planned(project, to=NEW)] == ["3.10", "3.10"]


def test_a_project_that_does_not_pin_torch_has_what_a_fresh_install_gives(project):
    write_files(project, {"requirements.txt": "torchvision==0.25.0"})
    assert planned(project, to=NEW)[0].torch.version == OLD
    write_files(project, {"requirements.txt": "torch>=2"})
    with pytest.raises(InputError, match=f"fresh install would give torch {NEW}.*--from"):
        planned(project, to=NEW)
    venv(project, "tqdm")
    assert planned(project, to=NEW)[0].torch.source == "python"


def test_an_environment_counts_only_if_it_has_what_the_files_ask_for(project):
    venv(project, "tqdm==1")
    for lines, source_of_torch in {"tqdm": "python", "tqdm==2": "auto", "trainer": "auto"}.items():
        write_files(project, {"requirements.txt": f"torch=={OLD}+cu128\n{lines}"})
        assert planned(project, to=NEW)[0].torch.source == source_of_torch


@pytest.mark.parametrize("words", ["uv run job.py", "poetry run python job.py"])
def test_a_runner_is_left_out_of_the_command(project, words):
    write_files(project, {"requirements.txt": FREEZE, "job.py": ""})
    cell = planned(project, to=NEW, shell_command=None, args=words.split())[0]
    assert cell.scenario.definition.program.target == "python job.py"


@pytest.mark.parametrize("linked", ["pyproject.toml", "uv.lock"])
def test_a_linked_file_is_not_edited_for_the_target(project, linked):
    write_as("uv.lock", project)
    before = contents(project)
    assert built(project, to=NEW, link=[linked])[1].has == MOVED and contents(project) == before


@pytest.mark.parametrize("form", ["requirements.txt", "pyproject.toml", "pylock.toml", "uv.lock"])
def test_files_as_windows_saves_them_give_the_same(project, form):
    write_as(form, project)
    for file in project.iterdir():
        file.write_bytes(file.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    old, target = built(project, to=NEW)
    assert (old.has, target.has, target.problem) == (AS_IT_IS, MOVED, None)


def test_a_commit_has_its_own_files_and_environment(project):
    write_files(project, {"requirements.txt": FREEZE, "kept.log": "", "code.py": "old", "data/x": "old"})
    repository(project)
    changes = {
        "requirements.txt": f"torch=={NEW}\ntqdm==2",
        "code.py": "new",
        ".gitignore": "*.log",
        "data/x": "new",
    }
    before = contents(write_files(project, changes))
    options = {"from_": "git:HEAD", "to": "project", "link": ["data"]}
    old, target = built(project, **options)
    assert (old.torch.version, old.has, target.torch.version, target.has["tqdm"]) == (OLD, AS_IT_IS, NEW, "2")
    was, now = ({entry.name: entry for entry in cell.project.entries} for cell in planned(project, **options))
    assert (was["code.py"].content, now["code.py"].content) == (b"old", b"new")
    assert "kept.log" in was and was["data"].target == str(project / "data") and contents(project) == before
    with pytest.raises(InputError, match="git:nowhere: .*no such commit"):
        planned(project, from_="git:nowhere", to="project")
