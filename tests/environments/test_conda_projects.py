"""A conda project is built as it is, and its target is the smallest change that admits the new torch."""

import contextlib
import hashlib
import json
import subprocess
import sys
import tempfile
import zipfile
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import pytest
from channels import PYTHON, SITE, package
from indexes import repository, source, wheel
from sides import NEW, OLD, PUBLIC, planned, publish
from support import contents, write_files
from uv import find_uv_bin

from matrix.core.errors import Conflict, InputError
from matrix.environments import builder, conda_meta, packages
from matrix.environments.cache import Cache
from matrix.planning.between import between
from matrix.planning.moves import Ran, moves_between
from matrix.planning.software import software_of
from matrix.spec.project import write_entries
from matrix.store.results import Build

PATCH = "{}.{}.{}".format(*sys.version_info)
FORGE = {
    "sympy": {"1": ["python"], "2": ["python"]},
    "tqdm": {"1": ["python"], "2": ["python"], "3": ["python"]},
    "mkl": {"2024": [], "2026": []},
    "libtorch": {OLD: ["mkl <2025"], NEW: ["mkl >=2026"]},
    "torchvision": {"0.25.0": ["python", f"pytorch =={OLD}"], "0.28.0": ["python", f"pytorch =={NEW}"]},
    "lightning": {"1": ["python", "pytorch"]},
    "serving": {"0.1": ["python", "pytorch"], "1": ["python", f"pytorch =={OLD}"]},
    "kernels": {"1": ["python", "libtorch"]},
    **{name: {"1": ["python"]} for name in ("numpy", "setuptools", "packaging", "wheel", "pip")},
}
NEEDS = [f"pytorch={OLD}", "torchvision=0.25.0", "sympy=1", "tqdm=1", "mkl=2024", "jq=1"]
AS_IT_IS = {"torch": OLD, "torchvision": "0.25.0", "sympy": "1", "tqdm": "1", "mkl": "2024", "jq": "1"}
AS_IT_IS |= {"libtorch": OLD, "tokenizers": "1"}
MOVED = AS_IT_IS | {"torch": NEW, "libtorch": NEW, "torchvision": "0.28.0", "sympy": "2", "mkl": "2026"}


@pytest.fixture
def project(tmp_path, index, monkeypatch):
    publish(index.folder / "simple", PUBLIC | {name: {"1": []} for name in FORGE if name not in PUBLIC})
    forge = index.folder / "forge"
    package(forge, "python", PATCH, build="0_cpython")
    for name, versions in FORGE.items():
        for version, depends in versions.items():
            package(forge, name, version, depends)
    for version, sympy in ((OLD, "sympy"), (NEW, "sympy >=2")):
        package(forge, "pytorch", version, ["python", sympy, f"libtorch =={version}"], "cpu_0")
    for version in "12":
        package(forge, "jq", version, files={"bin/jq": f"#!/bin/sh\necho {version}"})
    monkeypatch.setenv("MATRIX_CONDA_CHANNEL", f"{index.url}/forge")
    monkeypatch.setenv("CONDARC", str(tmp_path / "condarc"))
    monkeypatch.setattr("matrix.environments.sources.discovery.shutil.which", lambda name: None)
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


def environment(*needs, pip=(), channels=("conda-forge",)):
    needs = [f"python={PYTHON}", *needs, *([{"pip": list(pip)}] if pip else [])]
    return f"name: ours\nchannels: {json.dumps(list(channels))}\ndependencies: {json.dumps(needs)}\n"


def built(project, cells=None, **options):
    """Do what a node does for both sides. `has` are the versions, and `origins` where each came from."""
    sides, old = [], {}
    with contextlib.closing(Cache()) as cache:
        for cell in cells or planned(project, **options):
            torch, wanted, at_its_state, _ = software_of(cell)
            base = builder.build(cache, torch, None, None, print)
            sides.append(side := SimpleNamespace(torch=torch))
            if not (layer := packages.Layer.of(base, torch, wanted)):
                continue
            write_entries(copy := Path(tempfile.mkdtemp(dir=project.parent), "tree"), at_its_state.entries)
            installed = packages.install(cache, layer, str(copy), None, old, print)
            if wanted.is_a_target:
                side.files, problem = packages.target_lock(cache, layer, installed, str(copy))
                assert problem is None
            side.prefix, side.lock = conda_meta.prefix_of(installed.python), installed.lock
            folders = [side.prefix / SITE, Path(installed.folder)]
            side.has = {
                each.name: each.version for at in folders for each in metadata.distributions(path=[at])
            }
            side.has |= conda_meta.versions(installed.python, side.has)
            side.origins = {file.stem: file.read_text() for at in folders for file in at.glob("*.txt")}
            old = installed.lock
    return sides


def test_a_far_older_follower_does_not_stand_in_for_the_one_that_is_asked_for(project, index):
    publish(index.folder / "simple", {"torchaudio": {OLD: [f"torch=={OLD}"]}})
    package(index.folder / "forge", "torchaudio", "2.1.0", ["python", "pytorch"])
    write_files(project, {"requirements.txt": f"torch=={OLD}\ntorchaudio=={OLD}"})
    with pytest.raises(Conflict, match="conda-forge has no torchaudio >=2.9 .*--source pypi"):
        built(project, to=NEW, python=PYTHON)


def written_as(form, index):
    pins = [("python", PATCH, "0_cpython"), ("pytorch", OLD, "cpu_0"), ("libtorch", OLD, "0")]
    pins += [(*need.split("="), "0") for need in NEEDS[1:]]
    files = [next(index.folder.glob(f"forge/*/{'-'.join(pin)}.*")) for pin in pins]
    return {
        "environment.yml": environment(*NEEDS, pip=["tokenizers==1"]),
        "pairs": "\n".join(["# platform: linux-64", *NEEDS, "tokenizers=1=pypi_0"]),
        "export": "\n".join([*map("=".join, pins), "tokenizers=1=pypi_0"]),
        "table": "# Name  Version  Build  Channel\n"
        + "".join(f"{'   '.join(pin)}  conda-forge\n" for pin in pins)
        + "tokenizers  1  <pip>\n",
        "explicit": "@EXPLICIT\ntokenizers=1=pypi_0\n"
        + "".join(
            f"{index.url}/{file.relative_to(index.folder)}#{hashlib.sha256(file.read_bytes()).hexdigest()}\n"
            for file in files
        ),
    }[form]


@pytest.mark.parametrize("form", ["environment.yml", "pairs", "export", "table", "explicit"])
def test_only_what_torch_outgrows_moves_and_the_targets_lock_can_be_adopted(project, index, form):
    name = form if "." in form else "requirements.txt"
    before = contents(write_files(project, {name: written_as(form, index)}))
    old, target = built(project, to=NEW)
    assert old.has.items() >= AS_IT_IS.items() and target.has == old.has | MOVED
    assert old.lock["notes"] == target.lock["notes"] == [] and contents(project) == before
    assert (target.origins["torchvision"], target.origins["tokenizers"]) == ("forge", "simple")
    assert subprocess.check_output([target.prefix / "bin/jq"]) == b"1\n"
    index.asked.clear()
    assert built(project, to=NEW)[1].has == target.has and not index.asked
    adopted = built(write_files(project, target.files), to=NEW)[0]
    assert (list(target.files), adopted.has, adopted.lock["notes"]) == ([name], target.has, [])


@pytest.mark.parametrize("form", ["environment.yml", "table", "export"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_of_any_name_reads_the_same_however_it_was_saved(project, index, form, encoding):
    (project / "plain").write_text(text := written_as(form, index))
    (project / "saved.txt").write_text(text, encoding=encoding, newline="\r\n")
    plain, saved = (planned(project, to=NEW, requirements=[name])[0].torch for name in ("plain", "saved.txt"))
    assert plain.dependencies.declared == saved.dependencies.declared
    assert saved.version == OLD and saved.dependencies.declared.conda


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("dependencies:\n  - python\n  - tqdm>=", r":3: cannot read 'tqdm>='"),
        ("dependencies: tqdm", ":1: dependencies must be a list"),
        ("dependencies:\n  - pip:\n    - six\n    - tqdm=1", ":4: cannot read 'tqdm=1'"),
        ("dependencies:\n  - pip:\n    - -r lost.txt", ""),
        ("dependencies:\n  - tqdm: 1", ":2: a dependency is a package"),
        ("dependencies:\n\t- tqdm", ":2: not valid YAML"),
        ("channels: [conda-forge]", ": lists no dependencies"),
        ("python=3.11\nwhat is this all about", ":2: cannot read"),
    ],
)
def test_bad_input_is_refused_with_its_place(project, text, said):
    write_files(project, {"ours.yml": text})
    with pytest.raises(InputError, match=f"ours.yml{said}"):
        planned(project, to=NEW, requirements=["ours.yml"])


def test_pips_lines_start_beside_the_file_and_may_lead_to_torch(project):
    source(project, "job", needs=["torchvision"])
    files = {"envs/ours.yml": environment("tqdm=1", "jq=1", pip=["-r pip.txt", "-e .."])}
    write_files(project, files | {"envs/pip.txt": f"torch=={OLD}\ntqdm"})
    old, target = built(project, to=NEW, requirements=["envs/ours.yml"])
    assert [(side.has["torchvision"], side.has["tqdm"], side.has["jq"]) for side in (old, target)] == [
        ("0.25.0", "1", "1"),
        ("0.28.0", "1", "1"),
    ]
    assert target.origins["torchvision"] == target.origins["tqdm"] == "forge"
    assert target.lock["local"] == ["-e ."] and "CPU build of torch stands in" in old.lock["notes"][0]
    assert f"- torch=={NEW}" in target.files["ours.yml"] and "- -e ..\n" in target.files["ours.yml"]


@pytest.mark.parametrize("needs", [["pytorch<2.11"], ["pytorch-cpu=2.10"], ["torchvision=0.25"]])
def test_a_torch_that_is_not_pinned_is_the_one_that_conda_would_install(project, needs):
    write_files(project, {"environment.yaml": environment(*needs)})
    assert planned(project, to=NEW)[0].torch.version == OLD


@pytest.mark.parametrize(
    "needs",
    [[f"pytorch-gpu={OLD}"], [f"pytorch={OLD}=cuda*"], [f"pytorch={OLD}", "pytorch-cuda=12.6", "cudnn"]],
)
def test_a_cpu_build_stands_in_and_the_targets_lock_is_still_for_a_gpu(project, needs):
    old, target = built(write_files(project, {"environment.yml": environment(*needs)}), to=NEW)
    assert all("CPU build of torch stands in" in "".join(side.lock["notes"]) for side in (old, target))
    assert f"pytorch={NEW}=cuda*" in target.files["environment.yml"]


def test_wheels_of_torch_go_beside_the_other_conda_packages(project, index):
    for version in (OLD, NEW):
        path = wheel(index.folder / "simple/torch", "torch", "", version, PUBLIC["torch"][version])
        with zipfile.ZipFile(path, "a") as file:
            file.writestr("torch/__init__.py", "")
            file.writestr("torch/version.py", f"__version__ = '{version}'")
    write_files(project, {"environment.yml": environment(*NEEDS, "lightning")})
    old, target = built(project, to=NEW, source="pypi")
    for side, has in ((old, AS_IT_IS), (target, MOVED)):
        assert all(side.has[name] == has[name] for name in ("torch", "torchvision", "tqdm", "jq"))
        assert (side.origins["lightning"], side.origins["torchvision"]) == ("forge", "simple")
        assert "libtorch" not in side.has and "comes from wheels" in side.lock["notes"][0]
    assert (old.has["sympy"], old.origins["sympy"], target.has["sympy"]) == ("1", "forge", "2")
    write_files(project, {"environment.yml": environment(*NEEDS, "kernels")})
    with pytest.raises(Conflict, match="kernels"):
        built(project, to=NEW, source="pypi")


@pytest.mark.parametrize(
    ("spec", "moved"), [("tqdm", {"tqdm": "3"}), ("tqdm==2", {"tqdm": "2"}), ("jq>1", {"jq": "2"})]
)
def test_an_upgrade_of_condas_package_is_condas(project, spec, moved):
    old, target = built(write_files(project, {"environment.yml": environment(*NEEDS)}), upgrade=[spec])
    assert target.has == old.has | moved and target.origins == old.origins


def test_what_is_not_pinned_keeps_the_old_sides_version(project, index):
    write_files(project, {"environment.yml": environment(f"pytorch={OLD}", "tqdm", "sympy<2")})
    old = built(project, upgrade=["tokenizers"])[0]
    package(index.folder / "forge", "tqdm", "4", ["python", f"pytorch =={NEW}"])
    assert built(project, to=NEW)[1].has["tqdm"] == old.has["tqdm"] == "3"


@pytest.mark.parametrize(
    ("needs", "said"),
    [
        (["serving=1"], "no version of serving goes with"),
        (["tqdm=404"], "there is no tqdm=404 in conda-forge"),
        (["mkl=2026"], "mkl"),
    ],
)
def test_the_package_in_the_way_is_named(project, needs, said):
    with pytest.raises(Conflict, match=said):
        built(write_files(project, {"environment.yml": environment(f"pytorch={OLD}", *needs)}), to=NEW)


@pytest.mark.parametrize("installed", [False, True])
def test_a_list_keeps_its_kind_of_torch_and_loses_what_only_the_old_one_needed(project, index, installed):
    forge = index.folder / "forge"
    package(forge, "decoders", "1", ["python", f"pytorch =={OLD}"])
    package(forge, "torchvision", "0.25.0", ["python", f"pytorch =={OLD}", "decoders"], "1")
    for version in (OLD, NEW):
        for blas in ("generic", "mkl"):
            package(forge, "pytorch", version, ["python"], f"cpu_{blas}_0")
    lines = [f"pytorch={OLD}=cpu_generic_0", "torchvision=0.25.0=1", "decoders=1=0"]
    old, target = built(write_files(project, {"conda-list.txt": "\n".join(lines)}), to=NEW)
    if installed:
        target = built(project, from_=str(old.prefix), to=NEW)[1]
    assert "cpu_generic" in old.lock["package"] and "cpu_generic" in target.lock["package"]
    assert "decoders" in old.has and "decoders" not in target.has


def test_a_conda_package_that_a_pull_request_moves_can_be_tried_alone(project):
    repository(write_files(project, {"environment.yml": environment(f"pytorch={OLD}", "tqdm=1", "jq=1")}))
    write_files(project, {"environment.yml": environment(f"pytorch={NEW}", "tqdm=2", "jq=2")})
    options = {"from_": "git:HEAD", "to": "project"}
    old, target = (
        Ran(cell, Build(source="conda", python=PATCH, packages=side.has))
        for cell, side in zip(planned(project, **options), built(project, **options), strict=True)
    )
    moves = moves_between(old, target)
    assert {each.name for each in moves} == {"torch", "tqdm", "jq"}
    has = built(project, [old.cell, replace(target.cell, torch=between(old, target, moves, ["jq"]))])[1].has
    assert has == old.build.packages | {"jq": "2"}


def test_another_python_than_the_projects_can_be_asked_for(project, index):
    package(index.folder / "forge", "python", "3.8.1")
    text = environment(*NEEDS).replace(f"python={PYTHON}", "python=3.8") + "variables: {MODE: fast}"
    old = built(write_files(project, {"environment.yml": text}), to=NEW, python=PYTHON)[0]
    assert old.has["jq"] == "1" and old.lock["notes"] == [
        "the job does not get the variables of environment.yml: MODE"
    ]


def test_urls_are_a_list_without_their_heading_as_micromamba_prints_them(project, index):
    write_files(project, {"ours.lock": written_as("explicit", index).partition("pypi_0")[2]})
    assert planned(project, to=NEW, requirements=["ours.lock"])[0].torch.version == OLD


def test_a_listed_checksum_must_hold(project, index):
    write_files(project, {"spec-file.txt": written_as("explicit", index).rstrip()[:-8] + "00000000"})
    with pytest.raises(Conflict, match="jq=1=0 does not have the checksum"):
        built(project, to=NEW)


@pytest.mark.parametrize(
    "place", ["{url}/t/tk-5ecret0123456789/ours", "{login}/locked/ours", "../served/ours"]
)
def test_a_private_name_comes_only_from_its_channel_and_its_secret_is_not_kept(project, index, place):
    ours = index.folder / place.partition("}/")[2] if "}" in place else index.folder / "ours"
    package(ours, "tqdm", "1", ["python"])
    package(ours, "pytorch", OLD, ["python"], "py_cpu_0")
    channels = [place.format(url=index.url, login=index.url.replace("//", "//me:password7@")), "conda-forge"]
    publish(index.folder / "simple", {"bar": {"1": ["tqdm>=2"]}})
    write_files(
        project, {"environment.yml": environment(f"pytorch={OLD}", "tqdm", pip=["bar"], channels=channels)}
    )
    old, target = built(project, to=NEW)
    assert [(side.origins["torch"], side.origins["tqdm"]) for side in (old, target)] == [
        ("ours", "ours"),
        ("forge", "ours"),
    ]
    assert not [path for path in index.asked if path.startswith("/simple/tqdm")]
    kept = str([target.lock, *map(Path.read_text, target.prefix.glob("conda-meta/*.json"))])
    assert "5ecret" not in kept and "password7" not in kept
    write_files(project, {"environment.yml": environment(f"pytorch={OLD}", "tqdm>1", channels=channels)})
    with pytest.raises(Conflict, match="tqdm") as failure:
        built(project, to=NEW)
    assert "5ecret" not in str(failure.value) and "password7" not in str(failure.value)


def test_a_list_finds_its_private_channel_in_the_condarc(project, index, tmp_path):
    package(index.folder / "ours", "tqdm", "1", ["python"])
    write_files(tmp_path, {"condarc": f"channels: [{index.url}/ours]"})
    write_files(project, {"conda-list.txt": f"pytorch={OLD}\ntqdm=1"})
    assert built(project, to=NEW)[1].origins["tqdm"] == "ours"


def test_a_target_gets_condas_packages_of_an_interpreter_again_and_inherits_pips(project, tmp_path):
    theirs = built(write_files(project, {"environment.yml": environment(*NEEDS)}), to=NEW)[0].prefix
    (project / "environment.yml").unlink()
    private = wheel(tmp_path, "private", "ours")
    subprocess.run(
        [find_uv_bin(), "pip", "install", "-qn", "--python", theirs / "bin/python", private], check=True
    )
    target = built(project, from_=str(theirs), to=NEW)[1]
    assert target.has.items() >= (MOVED | {"private": "1"}).items() - {("tokenizers", "1")}
    assert (target.prefix / "bin/jq").exists() and target.origins["private"] == "ours"
    assert {f"pytorch={NEW}=cpu_0", "jq=1=0", "private=1=pypi_0"} <= {*target.files["conda-list.txt"].split()}
    with pytest.raises(Conflict, match="only conda can change jq"):
        built(project, from_=str(theirs), upgrade=["jq"])
