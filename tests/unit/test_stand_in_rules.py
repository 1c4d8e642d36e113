"""What a decision makes of cells on the stand-in."""

import pytest
from builders import cell, qualify, run_of

from matrix.core.verdicts import Verdict
from matrix.judging.attempts import conclude
from matrix.judging.stand_in import doubt_about
from matrix.store.results import Attempt, Cause, ScenarioInfo
from matrix.upgrade.sides import Side


def raised(message, line="step()", file="/job/train.py"):
    traceback = f'Traceback (most recent call last):\n  File "{file}", line 3, in main\n    {line}\n{message}'
    return Cause(rank=0, kind="exception", exception="RuntimeError", message=message, traceback=traceback)


@pytest.mark.parametrize(
    ("cause", "is_in_doubt"),
    [
        (None, False),
        (raised("__init__() got an unexpected keyword argument 'verbose'"), False),
        (raised("", line="assert batch.is_cuda"), True),
        (raised("\"addmm_impl_cpu_\" not implemented for 'Half'"), True),
        (raised("Invalid scalar type", file="/env/torch/distributed/distributed_c10d.py"), True),
        (Cause(rank=0, kind="hang", message="hung"), True),
        (Cause(rank=0, kind="signal", signal="SIGABRT"), True),
    ],
)
def test_only_a_failure_of_the_jobs_logic_counts(cause, is_in_doubt):
    assert bool(doubt_about(cause, has_a_signature=False, is_the_users=True)) == is_in_doubt
    assert doubt_about(cause, has_a_signature=False, is_the_users=False)
    assert doubt_about(cause, has_a_signature=True, is_the_users=True)


def test_a_failure_in_doubt_does_not_vanish_among_passes():
    passed = cell("passed", backend="stand-in")
    hung = Attempt(verdict=Verdict.UNTESTED, seconds=1, fresh=True, cause=Cause(rank=0, kind="hang"))
    assert conclude(passed, [*passed.attempts, hung]).verdict is Verdict.UNTESTED


def decided(before, after, folder=None, built_in=False, met=None):
    old, new = (
        cell(*each, backend="stand-in")
        for each in ((before[1], "job", before[0]), (after[1], "job", after[0]))
    )
    if met:
        new.attempts[0].files = "files"
        (folder / "files/gloo_faults/node0").mkdir(parents=True)
        (folder / "files/gloo_faults/node0" / met).touch()
    run = run_of(old, new, scenarios={"job": ScenarioInfo(title="job", built_in=built_in)})
    return qualify(Side(run, old.torch, folder), Side(run, new.torch, folder))


def test_a_job_is_decided_within_a_scope_and_the_catalogue_is_not():
    sides = ("2.10.0", "passed"), ("2.13.0", "passed")
    answer = decided(*sides)
    assert answer.decision == "go" and "the training's logic on CPU and gloo" in answer.scope
    assert any("CUDA and NCCL" in gap for gap in answer.not_covered)
    answer = decided(*sides, built_in=True)
    assert (answer.decision, answer.compared) == ("incomplete", 0) and "GPU bugs" in answer.warnings[0]


@pytest.mark.parametrize(
    ("releases", "met", "decision"),
    [
        (("2.10.0", "2.7.1"), "fsdp2-grad-not-averaged", "incomplete"),
        (("2.10.0", "2.7.1"), None, "no-go"),
        (("2.10.0", "2.13.0"), "fsdp2-grad-not-averaged", "no-go"),
        (("2.7.1", "2.8.0"), "fsdp2-grad-not-averaged", "no-go"),
    ],
)
def test_gloo_is_blamed_only_for_a_call_that_it_gets_wrong_on_one_side(tmp_path, releases, met, decision):
    answer = decided((releases[0], "passed"), (releases[1], "other-failure"), tmp_path, met=met)
    assert answer.decision == decision
    assert answer.changes[0].particular_to_gloo == (met if decision == "incomplete" else None)
