"""What --remedy would try, and where it looks for a package's other versions."""

from dataclasses import replace

import pytest
from indexes import wheel
from sides import NEW, OLD, planned, publish
from support import write_files
from test_between import ran
from test_own_environment import project, pyproject, uv, venv  # noqa: F401

from matrix.planning.amended import amended
from matrix.planning.leads import Ladder, Leads
from matrix.planning.moves import Ran
from matrix.planning.other_versions import versions_of, why_not_sought
from matrix.store.decisions import Change, ComparedCell
from matrix.store.remedies import NotTried
from matrix.store.results import Attempt, Build, Cause, CellResult
from matrix.upgrade.remedies.amendments import OtherPatch, OtherVersion
from matrix.upgrade.remedies.symptoms import Symptoms

KIT = {"kit": dict.fromkeys(["1", "2", "3"], ())}
STRANGER = {"kit": dict.fromkeys(["1.5", "99"], ())}


def newer(target, name="kit"):
    with versions_of(target, name, version := target.build.packages[name]) as versions:
        return list(versions.beyond(version, upward=True))


def changed(old, target, *amendments):
    torch = amended(target.cell.torch, amendments, old, target)
    return ran([old.cell, replace(target.cell, torch=torch)])[1].build.packages


def test_versions_that_nobody_should_install_are_left_out(project, index):  # noqa: F811
    marks = {
        "1": "",
        "1.post1": "",
        "2": "data-yanked",
        "3rc1": "",
        "4": 'data-requires-python="&gt;=4"',
        "5": "",
    }
    folder = index.folder / "simple/kit"
    links = (f'<a href="{wheel(folder, "kit", version=v).name}" {mark}>kit</a>' for v, mark in marks.items())
    write_files(folder, {"index.html": "\n".join(links)})
    write_files(project, {"requirements.txt": f"torch=={OLD}\nkit==1"})
    target = ran(planned(project, to=NEW))[1]
    assert newer(target) == ["1.post1", "5"]
    with versions_of(target, "kit", "5") as versions:
        assert list(versions.beyond("5", upward=False, limit=">1")) == []
        assert list(versions.beyond("5", upward=False)) == ["1.post1", "1"]


@pytest.mark.parametrize("form", ["extra index", "uv source", "uv.lock"])
def test_a_private_name_is_sought_only_on_its_own_index(project, index, form):  # noqa: F811
    publish(index.folder / "private", KIT)
    publish(index.folder / "simple", STRANGER)
    url, needs = f"{index.url}/private", [f"torch=={OLD}", "kit==1"]
    if form == "extra index":
        write_files(project, {"requirements.txt": "\n".join([f"--extra-index-url {url}", *needs])})
    else:
        tie = f'[tool.uv.sources]\nkit = {{index = "own"}}\n[[tool.uv.index]]\nname = "own"\nurl = "{url}"\n'
        write_files(project, {"pyproject.toml": pyproject(needs, tie + "explicit = true\n")})
        if form == "uv.lock":
            uv(project, "lock")
    old, target = ran(planned(project, to=NEW))
    assert why_not_sought(target, "kit", []) is None and newer(target) == ["2", "3"]
    assert (
        changed(old, target, OtherVersion("kit", "2", jobs=frozenset([target.cell.scenario.name])))["kit"]
        == "2"
    )
    assert not [path for path in index.asked if path.startswith("/simple/kit")]


@pytest.mark.parametrize(
    "on_the_index, expected",
    [(STRANGER, ["2"]), ({}, ["2"]), (KIT, ["2", "3"])],
    ids=["namesake", "none", "same"],
)
def test_a_package_of_a_wheelhouse_gets_no_strangers_versions(project, index, on_the_index, expected):  # noqa: F811
    publish(index.folder / "simple", on_the_index)
    for version in "12":
        wheel(project / "wheels", "kit", version=version)
    write_files(project, {"requirements.txt": f"--find-links wheels\ntorch=={OLD}\nkit==1"})
    assert newer(ran(planned(project, to=NEW))[1]) == expected


def test_a_package_from_a_url_or_from_nowhere_is_not_sought(project, index):  # noqa: F811
    file = wheel(project / "wheels", "kit")
    write_files(project, {"requirements.txt": f"torch=={OLD}\n./wheels/{file.name}"})
    target = ran(planned(project, to=NEW))[1]
    assert "a URL or a path" in why_not_sought(target, "kit", [])
    assert "nothing says which index" in why_not_sought(target, "inherited", [])


def test_an_installed_package_is_sought_only_if_the_files_ask_a_public_index_for_it(project, index):  # noqa: F811
    venv(project, "tqdm==1")
    for text, is_sought in {"": False, "tqdm": True, f"-i {index.url}/private\ntqdm": False}.items():
        write_files(project, {"requirements.txt": text})
        target = Ran(planned(project, to=NEW)[1], Build(source="conda", python="3.11"))
        assert target.cell.torch.dependencies.declared.interpreter
        assert (why_not_sought(target, "tqdm", []) is None) is is_sought


def leads(project, message, backend="nccl", to=NEW, source="pypi"):  # noqa: F811
    """For a failure that is only described: nothing runs."""
    write_files(project, {"requirements.txt": f"torch=={OLD}"})
    has = {"nvidia-cudnn-cu12": "9.1", "triton": "3.6.0"}
    old, target = (
        Ran(cell, Build(source=source, python="3.11", packages={"nvidia-nccl-cu12": nccl, **has}))
        for cell, nccl in zip(planned(project, to=to), ["2.27.5", "2.28.9"], strict=True)
    )
    cause, name = Cause(rank=0, kind="exception", exception="E", message=message), str(old.cell.scenario.name)
    place = {"scenario": name, "backend": backend, "world_size": 1}
    attempts = [Attempt(verdict="other-failure", seconds=1, fresh=True, cause=cause)]
    cell = CellResult(
        id="1", torch=to, verdict="other-failure", build=target.build, attempts=attempts, **place
    )
    sides = dict.fromkeys(["from_", "to"], ComparedCell(id="1", verdict="other-failure"))
    change = Change(question="verdicts", change="regression", **sides, **place)
    symptoms = Symptoms([(change, cell)], [], frozenset(["nccl"]))
    return Leads({name: old}, {name: target}, [], []).for_(symptoms), old, target


def ladders(found):
    return [(each.name, each.limit) for each in found if isinstance(each, Ladder)]


def test_a_gpus_library_is_a_lead_only_for_a_failure_of_its_own_on_a_gpu(project):  # noqa: F811
    found, old, target = leads(project, "NCCL error: internal error")
    assert ladders(found) == [("nvidia-nccl-cu12", ">=2.27.5"), ("nvidia-nccl-cu12", "<3")]
    other = replace(next(each for each in found if isinstance(each, Ladder)).start, version="2.27.5")
    assert amended(target.cell.torch, [other], old, target).specs == ["nvidia-nccl-cu12==2.27.5"]
    assert ladders(leads(project, "CUDNN_STATUS_INTERNAL_ERROR")[0]) == [("nvidia-cudnn-cu12", "<10")]
    assert ladders(leads(project, "triton.compiler.CompilationError")[0]) == [("triton", "<4")]
    assert not ladders(leads(project, "bad batch")[0])
    on_a_cpu = leads(project, "NCCL error", backend="gloo")[0]
    assert not ladders(on_a_cpu) and on_a_cpu[-1].why == "no-gpu"


def test_later_patch_releases_come_first_and_none_brings_a_cuda_build_to_a_cpu(project):  # noqa: F811
    found = leads(project, "", to="2.2.1")[0]
    assert [each.version for each in found if isinstance(each, OtherPatch)] == ["2.2.2", "2.2.0"]
    found = leads(project, "", to="2.9.1", source="conda")[0]
    assert all(isinstance(each, NotTried) for each in found) and "torch==2.9.0" in [
        each.what for each in found
    ]


def test_another_patch_release_takes_the_place_of_the_projects_own_torch(project, index):  # noqa: F811
    publish(index.folder / "simple", {"torch": {"2.7.0": [], "2.7.1": []}})
    write_files(project, {"requirements.txt": "torch==2.7.1\ntqdm==1"})
    old, target = ran(planned(project, from_="2.10.0", to="project"))
    torch = amended(target.cell.torch, [OtherPatch("2.7.0")], old, target)
    assert (torch.label, torch.version) == ("project", "2.7.0")
    assert changed(old, target, OtherPatch("2.7.0"))["tqdm"] == "1"


def test_an_installed_package_moves_alone_and_keeps_the_others(project):  # noqa: F811
    venv(project, "tqdm==1", "tokenizers==1")
    old, target = ran(planned(project, to=NEW))
    other = OtherVersion("tqdm", "2", jobs=frozenset([target.cell.scenario.name]))
    assert changed(old, target, other) == target.build.packages | {"tqdm": "2"}
    assert changed(old, target, replace(other, jobs=frozenset(["another job"]))) == target.build.packages
