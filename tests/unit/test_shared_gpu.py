"""Ranks on one GPU: what is reserved, what they are told, and what failures count for. No GPU is used."""

import json
import os
import subprocess
import sys

import pytest
from builders import cell, qualify, run_of

from matrix.core.observation import Failure, Observation, Raised, RankObservation, StopReason, Waiting
from matrix.core.verdicts import Verdict
from matrix.judging.attempts import conclude
from matrix.judging.judge import Criteria, judge
from matrix.judging.sharing import is_in_doubt
from matrix.planning.capacity import Need, Node, to_reserve
from matrix.planning.plan import make_plan
from matrix.planning.steps import steps_of
from matrix.rankside.in_rank import patches
from matrix.spec.signature import Signature
from matrix.store.results import ScenarioInfo
from matrix.supervision.in_driver.layout import patched_for
from matrix.supervision.in_driver.share import NodeShare
from matrix.supervision.keepers import BOOT_FOLDER
from matrix.upgrade.sides import Side

BOTH = (patches.NODE_PER_RANK, patches.NCCL_HOST_PER_RANK)
NO_MEMORY = "CUDA out of memory. Tried to allocate 2.00 GiB"
PREMUL = "PreMulSum Data type must be half, float, or double"


def planned(name, backend="nccl-shared", size="4", **given):
    axes = {"torch": ("2.7.1",), "backends": (backend,), "world_sizes": (size,), "no_variants": True}
    return make_plan({"scenarios": (name,), **axes, **given}, online=False).cells[0]


@pytest.mark.parametrize("gpus", [1, 8])
def test_it_takes_one_gpu_on_each_node_however_many_there_are(gpus):
    nodes = [Node(name, name, 4, 16, gpus) for name in "ab"]
    assert to_reserve(planned("leaf-broadcast").need, nodes) == Need(True, 1, nodes=1)
    assert to_reserve(planned("leaf-broadcast", nodes=2).need, nodes) == Need(True, 2, nodes=2)
    assert to_reserve(planned("leaf-broadcast", "nccl").need, nodes).ranks == 4


def test_it_runs_nccls_scenarios_unless_they_are_about_a_gpu_for_each_rank():
    assert planned("fsdp-divide-factor-bf16").ruled_out() is None
    assert "of its own" in planned("nccl-extra-context-on-gpu0").ruled_out()


@pytest.mark.parametrize(
    ("backend", "gpus", "skipped", "added"),
    [
        ("nccl-shared", ["3"], (), BOTH),
        ("nccl-shared", ["3"], BOTH[1:], BOTH[:1]),
        ("gloo-cuda", ["3"], (), BOTH[:1]),
        ("nccl", ["3", "4"], (), ()),
    ],
)
def test_only_ranks_that_share_are_patched(backend, gpus, skipped, added):
    (step,) = steps_of(planned("leaf-broadcast", backend, "2", skip_patches=skipped))
    share = NodeShare("a", "a", "a", None, [None, None], gpus, node_has_gpus=True)
    assert patched_for({share: None}, step).patches == (*step.patches, *added)


TELLS = """
import json, os, sys
is_parent = os.fork()
if is_parent:
    os.wait()
print(json.dumps([dict(os.environ), sys.argv[1:]]))
"""


def told(**variables):
    """What a Python process of a cell finds, after what its fork finds."""
    env = {"PYTHONPATH": str(BOOT_FOLDER), "PATH": os.defpath, patches.VARIABLE: ",".join(BOTH), **variables}
    printed = subprocess.check_output([sys.executable, "-c", TELLS, "--local-rank=1", "--lr=1"], env=env)
    return [json.loads(line) for line in printed.splitlines()]


def test_each_process_is_a_host_to_nccl_and_a_launchers_rank_is_alone_on_its_node():
    given = {"RANK": "1", "LOCAL_RANK": "1", "WORLD_SIZE": "2", "NCCL_HOSTID": "theirs", "NCCL_NET": "IB"}
    (forked, _), (env, arguments) = told(**given)
    assert len({"theirs", forked["NCCL_HOSTID"], env["NCCL_HOSTID"]}) == 3 and env["NCCL_NET"] == "Socket"
    assert [env[name] for name in ("RANK", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "GROUP_RANK")] == list("1011")
    assert arguments == ["--local-rank=0", "--lr=1"]


def test_a_rank_that_only_its_local_rank_tells_from_the_others_keeps_it():
    assert told(LOCAL_RANK="1", WORLD_SIZE="2")[1][0]["LOCAL_RANK"] == "1"


def judged(how, backend="nccl", gpus="00", error=()):
    """`how`: the message of rank 0's exception, or else `hang` or `crash`."""
    traceback = f'Traceback (most recent call last):\n  File "train.py", line 3, in f\n    step()\n{how}'
    chain = (Raised(("builtins.RuntimeError",), how),)
    failure = Failure(0, "exception", 1, how, chain=chain, traceback=traceback)
    keys = {
        "hang": {"waiting": (Waiting(0, "body", "train.py:3", "", True),)},
        "crash": {"failures": (Failure(0, "signal", 1, "SIGABRT", signal="SIGABRT"),)},
    }.get(how, {"failures": (failure,)})
    ranks = (RankObservation(0, gpus=(gpus[0],), **keys), RankObservation(1, gpus=(gpus[1],)))
    seen = Observation(ranks, StopReason.HANG if how == "hang" else StopReason.EXITED, 1, True, 60, BOTH)
    return judge(Criteria(backend, "cuda", 2, error=error), seen)[0].attempt


@pytest.mark.parametrize(
    ("how", "in_doubt_on"),
    [
        (NO_MEMORY, {"nccl", "gloo"}),
        ("CUDA error: invalid device ordinal", {"nccl", "gloo"}),
        ("[Errno 17] File exists: 'data'", {"nccl", "gloo"}),
        ("ncclInternalError: Internal check failed", {"nccl"}),
        ("hang", {"nccl"}),
        ("crash", {"nccl"}),
        ("__init__() got an unexpected keyword argument 'verbose'", set()),
    ],
)
@pytest.mark.parametrize("backend", ["nccl", "gloo"])
def test_a_failure_that_sharing_may_have_caused_is_untested(how, in_doubt_on, backend):
    attempt = judged(how, backend)
    wanted = (Verdict.UNTESTED, "shared-gpu") if backend in in_doubt_on else (Verdict.OTHER_FAILURE, None)
    assert (attempt.verdict, attempt.reason_code) == wanted
    assert judged(how, backend, gpus="01").verdict is Verdict.OTHER_FAILURE


def test_a_documented_error_counts_unless_the_card_was_too_little():
    any_error = (Signature(exception="RuntimeError"),)
    assert judged(f"NCCL: {PREMUL}", error=any_error).verdict is Verdict.REPRODUCED
    assert judged(NO_MEMORY, error=any_error).verdict is Verdict.UNTESTED


def test_a_failure_in_doubt_outlasts_passes_and_is_tried_again_without_its_neighbours():
    passed = cell("passed", backend="nccl-shared")
    concluded = conclude(passed, [*passed.attempts, judged("hang")])
    assert (concluded.verdict, concluded.optional) == (Verdict.UNTESTED, False)
    assert is_in_doubt(judged("hang"), None, [])


def decided(*hung_on, optional=False):
    cells = []
    for torch in ("2.10.0", "2.13.0"):
        sound, other = (cell("passed", name, torch, "nccl-shared") for name in ("sound", "other"))
        if torch in hung_on:
            other = conclude(other, [judged("hang")]).model_copy(update={"optional": optional})
        cells += [sound, other]
    run = run_of(*cells, scenarios={name: ScenarioInfo(title=name) for name in ("sound", "other")})
    return qualify(Side(run, "2.10.0", None), Side(run, "2.13.0", None))


def test_a_go_names_the_transports_that_stayed_untested():
    answer = decided()
    assert answer.decision == "go" and "nccl-shared on one GPU" in answer.scope
    assert any("NVLink" in gap and "InfiniBand" in gap for gap in answer.not_covered)
    assert "nccl (it did not run)" not in answer.not_covered


def test_a_failure_in_doubt_is_excused_only_in_the_catalogue_and_on_both_sides():
    assert decided("2.13.0").decision == decided("2.10.0", "2.13.0").decision == "incomplete"
    assert decided("2.13.0", optional=True).decision == "incomplete"
    answer = decided("2.10.0", "2.13.0", optional=True)
    assert answer.decision == "go" and any("1 cell of other" in gap for gap in answer.not_covered)
