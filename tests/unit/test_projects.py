"""What goes into a job's copy, and what is refused before anything starts."""

import os
import shlex
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import write_files

from matrix.cli.main import invoke
from matrix.core import limits
from matrix.planning.plan import make_plan
from matrix.planning.software import packages_of
from matrix.spec.programs import Command
from matrix.spec.project import Project, write_entries
from matrix.spec.requirements import read_requirements

FILES = ["a.py", "a.log", "data/x.bin", "data/keep.py", "src/data/b.py", "src/b.log", "src/out/c", "out"]
PATTERNS = [
    "*.log",
    "data",
    "/data",
    "data/",
    "out/",
    "!b.log",
    "!keep.py",
    "data/*",
    "**/c",
    "# a.py",
    "src/*/",
]


def copied(project):
    return {entry.name for entry in project.entries if entry.content is not None}


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    *[st.lists(st.sampled_from(PATTERNS), max_size=4)] * 2,
    st.sampled_from(["\n", "\r\n"]),
    st.lists(st.sampled_from(FILES), max_size=2),
)
def test_the_copy_has_what_git_tracks_or_would_add(tmp_path_factory, outer, inner, newline, tracked):
    folder = write_files(tmp_path_factory.mktemp("repository"), dict.fromkeys(FILES, ""))
    (folder / ".gitignore").write_bytes(newline.join(outer).encode())
    (folder / "src" / ".gitignore").write_bytes(newline.join(inner).encode())
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    subprocess.run(["git", "add", "--force", *tracked], cwd=folder, check=True, capture_output=True)
    for root in (folder, folder / "src"):
        command = [
            "git",
            "-c",
            "core.excludesFile=",
            "ls-files",
            "--cached",
            "--others",
            "--exclude-standard",
        ]
        assert copied(Project.at(root, [])) == set(
            subprocess.check_output(command, cwd=root, text=True).split()
        )


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.text("a '\"\\$`;#*\n(){}", max_size=6))
def test_a_value_reaches_a_command_as_text_with_or_without_quotes_around_its_placeholder(value):
    typed = """# it's {x}\nprintf '%s|' {x} "<{x}>" '<{x}>' \\'{x} "it's \\"{x}" a#{x}"""
    said = subprocess.check_output(Command(typed).filled({"x": value}).argv(), text=True)
    assert said == f"{value}|<{value}>|<{value}>|'{value}|it's \"{value}|a#{value}|"


def test_links_programs_and_empty_folders_survive_and_environments_do_not(tmp_path):
    texts = {
        "go.sh": "#!/bin/sh",
        "conf/a": "a",
        ".venv/pyvenv.cfg": "",
        "big/model/weights": "w",
        ".gitignore": "big",
    }
    folder = write_files(tmp_path / "project", texts)
    (folder / "empty").mkdir()
    (folder / "inside").symlink_to(folder / "conf" / "a")
    (folder / "outside").symlink_to("../elsewhere")
    (folder / "latest").symlink_to("outside/run-3")
    project, copy = (
        Project.at(folder, ["./big/model/", "outside", str(folder / "big/model/weights")]),
        tmp_path / "a" / "copy",
    )
    write_entries(copy, project.entries)
    assert copied(project) == {"go.sh", "conf/a", ".gitignore"} and (copy / "empty").is_dir()
    assert os.access(copy / "go.sh", os.X_OK) and not os.access(copy / "conf" / "a", os.X_OK)
    targets = [(copy / name).resolve() for name in ("inside", "outside", "big/model")]
    assert targets == [copy / "conf" / "a", tmp_path / "elsewhere", folder / "big" / "model"]


@pytest.fixture
def project(tmp_path, monkeypatch):
    texts = {"train.py": "", "go.sh": "", "pkg/__init__.py": "", "pkg/train.py": "", "tests/test_a.py": ""}
    texts |= {
        "bad.txt": "numpy\nfoo bar==",
        "nested.txt": "-r gone.txt",
        "hidden/test_b.py": "",
        ".gitignore": "hidden",
    }
    monkeypatch.chdir(write_files(tmp_path / "project", texts))
    monkeypatch.delenv("PYTHONPATH")
    return tmp_path / "project"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--command 'torchrun --nproc-per-node 2 trian.py'", "no 'trian.py' in {}; did you mean 'train.py'"),
        ("--command ./go.sh", "'./go.sh' is not executable"),
        ("--command 'A=1 deepspeed train.py'", "no program 'deepspeed' on PATH"),
        ("--command 'torchrun --nproc-per-node {worldsize} train.py'", "did you mean 'world_size'"),
        ("--command 'torchrun --nproc_per_node={world_size} train.py' --nodes 2", "give --nproc-per-node"),
        ("--command ''", "command: is empty"),
        ("-m pkg.trian", "no module 'pkg.trian'"),
        ("-m accelerate.commands", "no module 'accelerate' in {}. If a package brings it"),
        ("-m train.py", "not the name of a module"),
        ("--pytest test", "did you mean 'tests'"),
        ("--pytest hidden", "give --link hidden"),
        ("--pytest tests -m pkg", "only one of --module and --pytest"),
        ("-m train --project nowhere", "no folder nowhere"),
        ("-m train --link data", "--link: there is no 'data'"),
        ("-m train --link ..", "not inside the project"),
        ("-m train -r none.txt", "{}/none.txt: cannot read"),
        (
            "-m train -r nested.txt",
            "gone.txt: cannot read this requirements file, which {}/nested.txt includes",
        ),
        ("-m train -r bad.txt", "{}/bad.txt:2: cannot read"),
        ("-m train --package 'six=={v}' --param v=1.0,newest", "'six==newest' is not a requirement"),
        ("-m train --name a/b", "has a slash"),
        ("leaf-all-gather --link tests", "--link goes with a bare .py file, --command"),
    ],
)
def test_what_is_missing_or_wrong_is_named_before_anything_starts(project, capsys, arguments, message):
    assert invoke(["run", "--torch", "2.7.1", *shlex.split(arguments)]) == 2
    assert message.format(project) in capsys.readouterr().err and not (project / "matrix-runs").exists()


def test_a_project_that_is_too_large_is_refused_unread_and_the_advice_works(project, capsys):
    (project / "my data").mkdir()
    with open(project / "my data" / "shard", "wb") as file:
        file.truncate(1000 * limits.PROJECT_BYTES)
    assert invoke(["plan", "-m", "train"]) == 2
    assert "in my data (100,000 MB). Use that in place with --link 'my data'," in capsys.readouterr().err
    assert invoke(["plan", "-m", "train", "--link", "my data"]) == 0


def test_a_packages_version_is_an_axis(project):
    options = dict(module="train", package=("six=={v}",), param=("v=1.15.0,1.16.0",), torch=("2.7.1",))
    assert {packages_of(cell).names[0] for cell in make_plan(options, online=False).cells} == {
        "six==1.15.0",
        "six==1.16.0",
    }


def test_an_edit_of_the_project_or_its_requirements_outdates_a_result_and_one_of_linked_data_does_not(
    project,
):
    def fingerprint():
        options = dict(module="train", link=("tests",), requirements=("../r.txt",), torch=("2.7.1",))
        return make_plan(options, online=False).cells[0].fingerprint

    seen = []
    for name, text in [("../r.txt", "six"), ("tests/new", ""), ("pkg/train.py", "1"), ("../r.txt", "attrs")]:
        write_files(project, {name: text})
        seen.append(fingerprint())
    assert seen[0] == seen[1] and len(set(seen)) == 3


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_requirements_file_is_read_as_pip_reads_it(tmp_path, encoding):
    text = (
        "# é\ntorchmetrics\ntorch-fidelity\nTorch==2.4.0 \\\n  --hash=sha256:0  # why\n-r 'more/b.txt' # c\n"
    )
    (tmp_path / "a.txt").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    write_files(tmp_path, {"more/b.txt": "--requirement=../a.txt\ntorch\n-e git+https://example.invalid/x"})
    read = read_requirements(tmp_path / "a.txt", tmp_path)
    assert [need.line for need in read.needs] == [
        "torchmetrics",
        "torch-fidelity",
        "torch==2.4.0 --hash=sha256:0",
        "torch",
        "git+https://example.invalid/x",
    ]
