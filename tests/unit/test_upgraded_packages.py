"""An --upgrade that the target did not really run on is no go."""

import shlex

import pytest
from builders import cell, qualify, run_of

from matrix.reports.commands import rerun_command
from matrix.store.results import BackendInfo, Build, ScenarioInfo
from matrix.upgrade.sides import Side

NCCL = "nvidia-nccl-cu12"


@pytest.mark.parametrize(
    ("name", "now", "keys", "lack"),
    [
        ("lib", "2", {}, None),
        ("lib", "1", {}, "the upgrade changes nothing: both sides have lib 1"),
        ("lib", "1", {"torch": "2.13.0"}, None),
        (NCCL, "2", {}, "serves only GPUs, and no cell ran on one"),
        (NCCL, "2", {"device": "cuda"}, None),
        (
            NCCL,
            "2",
            {"device": "cuda", "source": "python"},
            "cannot be changed in an interpreter of your own",
        ),
    ],
)
def test_an_upgrade_that_was_not_put_to_the_test_is_incomplete(name, now, keys, lack):
    old = Build(source=keys.get("source", "pypi"), python="3.11", packages={name: "1"})
    new = old.model_copy(update={"packages": {name: now}, "upgraded": [name]})
    run = run_of(
        cell("passed", torch="old", torch_version="2.7.1", build=old),
        cell("passed", torch="new", torch_version=keys.get("torch", "2.7.1"), build=new),
        backends={"gloo": BackendInfo(backend="gloo", device=keys.get("device", "cpu"))},
    )
    found = qualify(Side(run, "old"), Side(run, "new"))
    assert found.decision == ("incomplete" if lack else "go")
    assert not lack or lack in found.changes[0].detail


@pytest.mark.parametrize(("asked", "decision"), [("0.22.1", "go"), ("0.22.2", "incomplete")])
def test_a_version_that_the_build_stood_in_for_is_no_evidence_of_its_change(asked, decision):
    keys = {"source": "conda", "python": "3.11", "packages": {"torchvision": "0.22.0"}}
    old, new = (Build(**keys, not_installed={"torchvision": each}) for each in ("0.22.1", asked))
    run = run_of(
        *(
            cell("passed", torch=side, torch_version="2.7.1", build=b)
            for side, b in (("old", old), ("new", new))
        )
    )
    assert qualify(Side(run, "old"), Side(run, "new")).decision == decision


@pytest.mark.parametrize(
    ("options", "sides"),
    [
        ({"upgrade": ["a>=2", "b"]}, ["--upgrade", "a>=2", "--upgrade", "b"]),
        ({"from_": "git:main", "to": "project"}, ["--from", "git:main", "--to", "project"]),
    ],
)
def test_a_cell_that_needs_both_sides_is_run_again_by_qualify(options, sides):
    about = ScenarioInfo(title="", selector=["--", "python", "train.py"])
    run = run_of(only := cell("passed", torch="project"), options=options, scenarios={"bug": about})
    axes = ["--backend", "gloo", "--world-size", "2"]
    assert shlex.split(rerun_command(run, only)) == ["matrix", "qualify", *sides, *axes, *about.selector]
