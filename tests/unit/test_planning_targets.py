"""What a list or a range of targets comes to, before anything runs."""

import pytest
from indexes import python_with_torch, repository
from support import matrix, write_files

from matrix.core.errors import InputError
from matrix.planning.plan import make_plan

JOB = {"shell_command": "true", "backends": ["gloo"], "world_sizes": ["1"]}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(folder := write_files(tmp_path / "project", {"requirements.txt": "torch==2.7.1"}))
    return folder


def planned(to, **options):
    return make_plan(JOB | {"to": to} | options, online=False)


@pytest.mark.parametrize(
    ("to", "targets"),
    [
        ("2.13.0, 2.9.1,2.10.0,", ["2.9.1", "2.10.0", "2.13.0"]),
        (["latest", "2.9..2.10"], ["2.9.1", "2.10.0", "latest"]),
        ("2.10,2.9..2.10,2.10,v2.9.1", ["2.9.1", "2.10"]),
        ("2.9..2.9", ["2.9.1"]),
        ("2.5..2.9", ["2.8.0", "2.9.1"]),
        ("2.5..2.8,2.6.0", ["2.6.0", "2.8.0"]),  # one that is named may be a way back
    ],
)
def test_each_build_is_a_target_once_and_the_oldest_comes_first(to, targets):
    plan = planned(to)
    assert plan.targets == targets
    assert [cell.torch.label for cell in plan.cells] == ["project", *targets]


def test_a_range_says_what_it_leaves_out_and_keeps_the_old_release_where_a_package_moves():
    said = matrix("plan", "--to", "2.6..2.8", "--to", "2.13", "--command", "true").stdout
    assert "project, 2.8.0, 2.13" in said and "no newer than the old side: 2.6.0 and 2.7.1." in said
    plan = planned("2.6..2.8", upgrade=["tqdm==2"])
    assert plan.targets == ["2.7.1+tqdm", "2.8.0+tqdm"]
    assert [cell.torch.upgrades for cell in plan.cells] == [(), ("tqdm==2",), ("tqdm==2",)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"to": " , "}, "--to names no target"),
        ({"to": []}, "--to names no target"),
        ({"to": "2.5..2.7"}, "nothing in 2.5..2.7 is newer than the old side's torch 2.7.1"),
        ({"to": "2.9,2.13..2.10"}, "runs backwards"),
        ({"to": "2.9,newest"}, "'newest' is not a release"),
        ({"to": "2.9,2.10", "from_": "2.5..2.6"}, "is 2 releases; name one"),
        ({"to": "2.9", "from_": " "}, "must each name a torch"),
    ],
)
def test_bad_targets_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        planned(**options)


def test_labels_interpreters_and_commits_mix_and_a_comma_may_be_part_of_a_name(tmp_path, project):
    python = python_with_torch(tmp_path / "a,b", "2.10.0")
    write_files(tmp_path, {"config.yaml": "torch: [{label: 'x,y', version: 2.8.0}]"})
    write_files(project, {"requirements.txt": "torch==2.9.1"})
    repository(project)
    write_files(project, {"requirements.txt": "torch==2.7.1"})
    assert planned(str(python)).targets == [str(python)]
    plan = planned(f"2.13.0,{python},git:HEAD,x,y", config=str(tmp_path / "config.yaml"))
    assert plan.targets == ["x,y", "git:HEAD", str(python), "2.13.0"]
    assert [cell.torch.version for cell in plan.cells] == ["2.7.1", "2.8.0", "2.9.1", "2.10.0", "2.13.0"]


def test_all_sides_share_a_python_as_far_as_one_is_built_for_them(project):
    def pythons(to):
        old, *targets = (cell.torch for cell in planned(to).cells)
        assert all(each.old_side == old for each in targets)
        return [each.python_version for each in (old, *targets)]

    write_files(project, {"requirements.txt": "torch==2.1.2"})
    assert pythons("2.9.1") == [None, "3.10"]
    assert pythons("2.9.1,2.15.0") == ["3.11", None, "3.11"]
    write_files(project, {".python-version": "3.10"})
    assert pythons("2.9.1,2.15.0") == [None, "3.10", "3.11"]


def test_checkpoints_pass_between_the_old_side_and_each_target_alone():
    plan = planned("2.9,2.10", write="{handoff}", read="{handoff}")

    def passes(cells):
        return {(cell.writer.label, cell.torch.label) for cell in cells}

    own = [passes(plan.against(target, plan.cells).cells) for target in plan.targets]
    assert own == [passes(planned(each, write="{handoff}", read="{handoff}").cells) for each in plan.targets]
    assert passes(plan.cells) == own[0] | own[1] and len(plan.cells) == 7
