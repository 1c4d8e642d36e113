"""The shape that docs/architecture.md describes."""

import ast
import json
import re
from dataclasses import replace

import pytest
import yaml
from doubles import run_without_ray
from support import EPILOGUE, PRELUDE, REPOSITORY, TORCH, Finished, write_scenario

from matrix.core.errors import InputError
from matrix.core.place import Params, Place, ScenarioName, Selector
from matrix.engine import cell_run
from matrix.rankside import messages, wire
from matrix.reports.standalone import standalone_commands
from matrix.spec import discovery
from matrix.spec.programs import PROGRAMS, Program, Script
from matrix.store.folder import load_run

# Each may import only those before it. rankside runs under another Python, so it imports none of ours.
PACKAGES = """
    rankside core scanning spec environments store diagnosis judging upgrade planning supervision cluster
    engine workflows reports api cli
""".split()
# These two are plain values that both sides need.
EXCEPTIONS = {("spec", "matrix.environments"), ("environments", "matrix.spec.conditions")}


def imports():
    for path in (REPOSITORY / "matrix").glob("*/**/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((path.relative_to(REPOSITORY), each.name) for each in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield path.relative_to(REPOSITORY), node.module


@pytest.mark.quick
def test_imports_run_one_way_and_ray_and_torch_keep_to_their_places():
    for path, module in imports():
        package, (top, *below) = path.parts[1], module.split(".")
        assert {
            "ray": package == "cluster",
            "torch": package == "rankside",
            "matrix": package != "rankside",
        }.get(top, True), path
        if top == "matrix" and below and below[0] in PACKAGES and (package, module) not in EXCEPTIONS:
            assert PACKAGES.index(below[0]) <= PACKAGES.index(package), (path, module)


@pytest.mark.quick
def test_the_architecture_follows_a_cell_through_files_that_exist():
    text = (REPOSITORY / "docs" / "architecture.md").read_text()
    steps = re.findall(r"^\d+\. (.*(?:\n   .*)*)", text, re.M)
    assert 0 < len(steps) <= 12 and all(re.search(r"`[\w/]+\.py`", step) for step in steps)
    assert [
        name
        for name in re.findall(r"`(\w+/[\w/]+\.py)`", text)
        if not (REPOSITORY / "matrix" / name).exists() and not (REPOSITORY / name).exists()
    ] == []


@pytest.mark.quick
def test_every_message_is_listed_and_survives_the_wire():
    kinds = {kind for kind in vars(messages).values() if isinstance(kind, type) and issubclass(kind, tuple)}
    assert kinds == set(messages.Message.__args__)
    for kind in kinds:
        sent = kind(*(f"{name} \udc80\n" for name in kind._fields))
        line = wire.encode(sent)
        assert line.startswith(wire.START) and (type(wire.decode(line)), wire.decode(line)) == (kind, sent)


@pytest.mark.quick
def test_a_place_ignores_the_order_of_its_params_and_nothing_else():
    place = Place(ScenarioName("bug/fix"), Params(a="1", b="2"), "2.7.1", "gloo", 2)
    same, other = replace(place, params=Params(b="2", a="1")), replace(place, torch="2.8.0")
    assert len({place, same, other}) == len({place.id, same.id, other.id}) == 2
    assert place.without("torch") == other.without("torch") != place.without("torch", "params")
    assert Selector("bug/fix", {"a": ["1"]}, ["gloo"], [2]).covers(place)
    assert not any(each.covers(place) for each in (Selector("bug"), Selector(params={"c": ["1"]})))


def run_here(tmp_path, *scenarios):
    axes = {"torch": (TORCH,), "backends": ("gloo",), "world_sizes": ("2",)}
    run_without_ray(scenarios=list(map(str, scenarios)), out=str(tmp_path / "run"), **axes)
    return Finished(None, tmp_path / "run")


class Package(Program):
    key = "run_package"

    def argv(self):
        return ["-m", self.target, *self.args]


class Executable(Program):
    key, in_python = "executable", False

    def argv(self):
        return [self.target, *self.args]


def test_a_new_kind_of_program_is_one_class_and_one_line(tmp_path, monkeypatch):
    monkeypatch.setitem(PROGRAMS, Package.key, Package)
    monkeypatch.setitem(PROGRAMS, Executable.key, Executable)
    code = "assert sys.argv[1:] != [str(rank)], 'told to fail'"
    files = {"job.py": PRELUDE + code + EPILOGUE, "job.sh": '#!/bin/sh\npython job.py "$@"'}
    keys = {"files": files, "args": ["{fails}"], "params": {"fails": ["none", "1"]}, "error": "told to fail"}
    write_scenario(tmp_path / "s", "package", "", run_package="job", **keys)
    write_scenario(tmp_path / "s", "shell", "", executable="./job.sh", **keys)
    cells = run_here(tmp_path, tmp_path / "s").cells
    assert [(c["verdict"], c["cause"] and c["cause"]["rank"]) for c in cells] == [
        ("passed", None),
        ("reproduced", 1),
    ] * 2
    assert [cell["attempts"][0]["fresh"] for cell in cells] == [False, False, True, True]
    stored = load_run(tmp_path / "run")
    assert standalone_commands(stored, stored.cells[1]).endswith("--nproc_per_node=2 -m job 1")
    assert standalone_commands(stored, stored.cells[3]).endswith("--no_python sh -c 'exec ./job.sh 1'")


@pytest.mark.quick
def test_a_scenario_has_one_program(tmp_path, monkeypatch):
    monkeypatch.setitem(PROGRAMS, Package.key, Package)
    (tmp_path / "scenario.yaml").write_text(
        yaml.safe_dump({"title": "t", "script": "a.py", "run_package": "a"})
    )
    with pytest.raises(InputError, match="only one of script and run_package"):
        discovery.select([str(tmp_path)])


def test_steps_run_in_order_up_to_the_first_that_fails(tmp_path, monkeypatch):
    def three_steps(cell, fresh):
        (step,) = steps_of(cell, fresh)
        return [replace(step, program=Script("repro.py", (str(tmp_path / name),))) for name in "abc"]

    steps_of = cell_run.steps_of
    monkeypatch.setattr(cell_run, "steps_of", three_steps)
    code = "open(sys.argv[1], 'w').close()\nassert not sys.argv[1].endswith('b'), 'second'"
    (cell,) = run_here(tmp_path, write_scenario(tmp_path, "steps", code, error="second")).cells
    assert (cell["verdict"], len(cell["attempts"])) == ("reproduced", 1), json.dumps(cell)
    assert [(tmp_path / name).exists() for name in "abc"] == [True, True, False]
