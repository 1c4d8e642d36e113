"""Which build of a release a card gets, and what `plan` and `envs build` make of it."""

import json
import platform

import pytest
from doubles import with_cards
from support import TORCH, matrix, run, write_wheel

from matrix.environments import releases
from matrix.environments.cards import Card, described
from matrix.environments.cuda_builds import choose
from matrix.environments.request import TorchRequest
from matrix.planning.downloads import choose_builds
from matrix.planning.plan import make_plan
from matrix.spec.conditions import dotted

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the commands plan for this machine")


def choice(version, gpu, driver=None, machine="x86_64", source="auto", cuda=None):
    return choose(TorchRequest(version, version, source, cuda=cuda), [described(gpu, driver)], machine)


@pytest.mark.parametrize(
    ("gpu", "driver", "builds"),
    [
        ("V100", "580.65.06", ["pypi", "pypi", "pypi", "pypi", "cu126", None]),
        ("Tesla T4", "470.82", ["pypi", "cu118", "cu118", None, None, None]),
        ("NVIDIA A100-SXM4-80GB", "535.104.05", [None, "pypi", "pypi", "pypi", "cu126", None]),
        ("8.9", "580", [None, "pypi", "pypi", "pypi", "pypi", "pypi"]),
        ("h100", "580", [None, "pypi", "pypi", "pypi", "pypi", "pypi"]),
        ("B200", "580", [None, None, "cu128", "pypi", "pypi", "pypi"]),
        ("B200", "570", [None, None, "cu128", "pypi", "cu129", None]),
    ],
)
@pytest.mark.quick
def test_each_card_gets_a_build_that_runs_on_it(gpu, driver, builds):
    versions = ["1.5.0", "2.1.2", "2.7.1", "2.10.0", "2.13.0", "2.16.0"]
    assert [choice(version, gpu, driver).build for version in versions] == builds


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
@pytest.mark.quick
def test_every_release_has_a_build_or_a_reason_with_card_driver_and_way_out(machine):
    for version in map(dotted, [*releases.KNOWN, (3, 0, 0)]):
        for gpu in ("K80", "V100", "A100", "H100", "B200", "15.0"):
            found = choice(version, gpu, "535.1", machine)
            assert found.build or (
                str(described(gpu, "535.1")) in found.problem and "You can" in found.problem
            )


@pytest.mark.quick
def test_the_reason_tells_an_old_driver_from_a_card_without_kernels():
    assert "needs driver 580 or later. You can update the driver" in choice("2.16.0", "A100", "535").problem
    assert (
        "none has kernels for it. You can use torch 2.7 or later," in choice("2.1.2", "B200", "580").problem
    )
    assert "leave out --source pypi" in choice("2.13.0", "V100", source="pypi").problem


@pytest.mark.quick
def test_pypis_cpu_builds_for_arm_are_passed_over():
    assert [choice(v, "GH200", "580", "aarch64").build for v in ("2.10.0", "2.13.0")] == ["cu126", "pypi"]


@pytest.mark.quick
def test_the_users_choice_wins_if_the_release_has_it():
    assert choice("2.13.0", "A100", "535", cuda="cu130").build == "pypi"
    assert choice("2.13.0", "H100", cuda="cu132").build == "cu132"
    assert choice("2.1.2", "H100", cuda="cu126").problem.endswith("it has cu118 and cu121")


@pytest.mark.quick
def test_one_build_must_fit_all_cards_and_a_comparison_only_one_kind():
    cells = make_plan(dict(scenarios=("leaf-broadcast",), torch=("2.13.0",)), online=False).cells
    cards = [Card("V100", 70, "580", "x86_64"), Card("H100", 90, "580", "x86_64")]
    assert [found.build for found in choose_builds(cells, cards).values()] == ["cu126"]
    assert all("one kind of card" in found.problem for found in choose_builds(cells, cards, True).values())


def plan(*arguments, env):
    return json.loads(matrix("plan", "leaf-broadcast", "--format", "json", *arguments, env=env).stdout)


@on_x86
@pytest.mark.quick
def test_plan_reads_the_cards_of_this_machine(tmp_path):
    env = with_cards(tmp_path, *["NVIDIA B200, 10.0, 570.133.20"] * 2, "Tesla V100, 7.0, 570.133.20")
    planned = plan(env=env | {"CUDA_VISIBLE_DEVICES": "0,GPU-1f"})
    builds = {each["torch"]: each["cuda"] or each["source"] for each in planned["downloads"]}
    assert builds == {"2.1.2": "conda", "2.7.1": "cu128", "2.13.0": "cu129"}
    fates = {
        (c["torch"], c["backend"], c["world_size"]): c["reason"]
        for c in planned["cells"]
        if c["scenario"] == "leaf-broadcast"
    }
    assert "NVIDIA B200 (compute capability 10.0, driver 570.133.20)" in fates["2.1.2", "nccl", 2]
    assert fates["2.7.1", "nccl", 4] == "needs 4 GPUs, has 2; --backend nccl-shared needs only one"
    assert fates["2.7.1", "gloo-cuda", 4] is None


@on_x86
def test_a_run_and_doctor_ask_the_nodes_and_download_nothing_that_cannot_run(tmp_path):
    env = with_cards(tmp_path, "Tesla K20, 3.5, 470.82") | {"RAY_OVERRIDE_RESOURCES": '{"GPU": 1}'}
    on_cpu, on_gpu = run(
        tmp_path / "run", "leaf-all-gather", backend="gloo,nccl", world_size=1, env=env
    ).cells
    assert (on_cpu["verdict"], on_cpu["build"]["source"]) == ("reproduced", "conda")
    assert on_gpu["verdict"] == "untested" and "Tesla K20 (compute capability 3.5, driver" in on_gpu["reason"]
    said = " ".join(matrix("doctor", env=env).stdout.split())
    assert "1 x Tesla K20" in said and "limit no CUDA build of torch 2.13.0 runs on the Tesla K20" in said


@pytest.mark.slow
@on_x86
def test_a_login_node_builds_what_the_gpu_nodes_then_find(tmp_path, python, own_cache):
    (tmp_path / "mirror" / "cu128").mkdir(parents=True)
    write_wheel(tmp_path / "mirror" / "cu128", python, "cu128")
    axes = ["leaf-broadcast", "--no-variants", "--torch", TORCH, "--backend", "nccl"]
    login = own_cache | {"MATRIX_TORCH_INDEX": str(tmp_path / "mirror"), "CUDA_VISIBLE_DEVICES": ""}
    assert "give --gpu and --driver" in matrix("envs", "build", *axes, env=login).stdout
    built = matrix("envs", "build", *axes, "--gpu", "B200", "--driver", "570", env=login)
    assert built.returncode == 0 and f"torch {TORCH}+cu128" in matrix("envs", "list", env=login).stdout
    node = own_cache | with_cards(tmp_path, "NVIDIA B200, 10.0, 570.133.20")
    (download,) = plan(*axes[1:], env=node)["downloads"]
    assert (download["cuda"], download["cached"]) == ("cu128", True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--gpu", "A1O0"], "not a GPU that we know"),
        (["--driver", "535"], "--driver goes with --gpu"),
        (["--gpu", "A100", "--driver", "12.2"], "not a driver's version"),
        (["--cuda", "12"], "not a CUDA build such as cu126"),
        (["--cuda", "12.6", "--source", "conda"], "does not go with"),
    ],
)
@pytest.mark.quick
def test_what_cannot_describe_a_gpu_is_refused(arguments, message):
    refused = matrix("plan", *arguments)
    assert refused.returncode == 2 and message in refused.stderr
