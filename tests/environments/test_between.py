"""What moved between two sides, and the environments that have only some of it."""

from dataclasses import replace
from unittest import mock

import pytest
import sides
from indexes import repository
from sides import NEW, OLD, planned, publish
from support import write_files
from test_own_environment import FREEZE, project, pyproject, uv, venv  # noqa: F401

from matrix.planning.between import asked_of, between
from matrix.planning.moves import Ran, differences, moves_between
from matrix.spec.needs import Need
from matrix.store.results import Build

PULL_REQUEST = {"from_": "git:HEAD", "to": "project"}


def ran(cells, in_place=None):
    """Build the cells' environments. `in_place`: what an interpreter has of its own."""
    with mock.patch.object(sides, "planned", return_value=cells):
        built = sides.built(None)
    return [
        Ran(
            cell,
            Build(
                source=cell.torch.source,
                python=cell.torch.python_version or "3.11",
                packages=(in_place or {}) | side.has,
                added=[str(Need.parse(pin).name) for pin in side.lock.get("wheels", ())],
            ),
        )
        for cell, side in zip(cells, built, strict=True)
    ]


def names(moves):
    return [each.name for each in moves]


def moved_with(asked, old, target, in_place=None):
    torch = between(old, target, moves_between(old, target), asked)
    return names(differences(old, ran([old.cell, replace(target.cell, torch=torch)], in_place)[1]))


def test_followers_and_what_the_build_brings_are_part_of_torch(project):  # noqa: F811
    write_files(project, {"requirements.txt": FREEZE})
    old, target = ran(planned(project, to=NEW, upgrade=["tqdm"]))
    target.build.packages["setuptools"] = "80"
    assert names(moves := moves_between(old, target)) == ["torch", "sympy", "tqdm"]
    assert asked_of(old, target, moves) == ["torch", "tqdm"]
    assert moved_with(["sympy"], old, target) == ["sympy"]
    assert moved_with(["torch"], old, target) == ["torch", "sympy", "torchcodec", "torchvision", "triton"]


@pytest.mark.parametrize("form", ["requirements.txt", "uv.lock"])
def test_each_move_of_a_pull_request_can_be_made_alone(project, form):  # noqa: F811
    def write(*needs, **files):
        needs = [f"torch=={OLD}", *needs]
        if form == "uv.lock":
            uv(write_files(project, {"pyproject.toml": pyproject(needs), **files}), "lock")
        else:
            write_files(project, {form: "\n".join(needs), **files})

    write("trainer==1", "tqdm==1", code="old")
    repository(project)
    write("trainer==2", "serving", code="old")
    assert "code" not in names(moves_between(*ran(planned(project, **PULL_REQUEST))))
    write_files(project, {"code": "new"})
    old, target = ran(planned(project, **PULL_REQUEST))
    assert names(moves_between(old, target)) == ["code", "serving", "tokenizers", "trainer", "tqdm"]
    assert moved_with(["code"], old, target) == ["code"]
    assert moved_with(["serving"], old, target) == ["serving"]
    assert moved_with(["trainer"], old, target) == ["tokenizers", "trainer"]
    assert moved_with(["tqdm"], old, target) == ["serving", "tqdm"]  # only a removal brings the additions


def test_a_private_name_is_never_asked_of_the_old_sides_index(project, index):  # noqa: F811
    publish(index.folder / "ours", {"private": {"1": []}})
    repository(write_files(project, {"requirements.txt": f"torch=={OLD}\ntqdm==1"}))
    needs = f"--extra-index-url {index.url}/ours\ntorch=={OLD}\ntqdm==2\nprivate"
    old, target = ran(planned(write_files(project, {"requirements.txt": needs}), **PULL_REQUEST))
    assert moved_with(["private"], old, target) == ["private"]
    assert not [path for path in index.asked if path.startswith("/simple/private")]


def test_a_package_moves_beside_an_interpreter(project):  # noqa: F811
    venv(project, "tqdm==1", "sympy==1")
    has = {"tqdm": "1", "sympy": "1", "present": "1"}
    old, target = ran(planned(project, to=NEW, upgrade=["tqdm"]), has)
    old.build.python = target.build.python
    assert names(moves_between(old, target)) == ["torch", "sympy", "tqdm"]
    assert {*moved_with(["tqdm"], old, target, has)} - {"python"} == {"tqdm"}


def test_python_moves_alone(project):  # noqa: F811
    repository(
        write_files(project, {"requirements.txt": f"torch=={OLD}\ntqdm==1", ".python-version": "3.11"})
    )
    write_files(project, {"requirements.txt": f"torch=={OLD}\ntqdm==2", ".python-version": "3.12"})
    old, target = ran(planned(project, **PULL_REQUEST))
    assert names(moves_between(old, target)) == ["python", "tqdm"]
    assert [moved_with([name], old, target) for name in ("python", "tqdm")] == [["python"], ["tqdm"]]
