"""How counts of work and errors that a job survived are weighed, over several attempts."""

import pytest
from builders import cell, qualify, run_of

from matrix.core.observation import Mishap
from matrix.core.verdicts import Verdict
from matrix.reports import terminal
from matrix.reports.target import describe
from matrix.spec.waivers import Waiver
from matrix.store.results import Attempt, Cause, ScenarioInfo, WorkDone
from matrix.upgrade.decision import assess
from matrix.upgrade.sides import Side

LOST = Mishap("logged", "ConnectionError", "lost port 8080")


def sides(old, new):
    cells = [cell("passed", torch=torch, attempts=each) for torch, each in (("old", old), ("new", new))]
    return [Side(run_of(*cells), torch) for torch in ("old", "new")]


def did(*mishaps, **counts):
    work = WorkDone(counts=counts, mishaps=list(mishaps))
    return Attempt(verdict=Verdict.PASSED, seconds=1, fresh=True, work=work)


def steps(*counts):
    return [did(optimizer_steps=count) for count in counts]


@pytest.mark.parametrize(
    ("old", "new", "decision", "wants_more"),
    [
        (steps(300), steps(300), "go", False),
        (steps(300), steps(3), "incomplete", True),
        (steps(300, 300, 300), steps(3, 3, 3), "no-go", False),
        (steps(4, 4, 4), steps(8, 8, 8), "no-go", False),
        (steps(100, 94, 107), steps(97, 90, 99), "go", False),  # it trains for a fixed time
        (steps(20, 0, 0), steps(0, 0, 0), "incomplete", False),
        (steps(0, 0, 0), steps(20, 0, 0), "incomplete", False),  # the target ran first
        (steps(300, 300, 300), steps(300, 3, 300), "incomplete", True),
        (steps(300), steps(None), "go", False),  # its optimizer is compiled
        ([did(optimizer_steps=9, collectives=30)], [did(optimizer_steps=9, collectives=20)], "go", False),
        ([did(optimizer_steps=9, collectives=30)] * 3, [did(optimizer_steps=9)] * 3, "no-go", False),
        ([did(collectives=30)] * 3, [did(collectives=20)] * 3, "no-go", False),
        ([did(collectives=30)], [did(collectives=90)], "go", False),
        ([did()], [did(LOST)], "no-go", True),
        ([did()] * 3, [did(LOST), did(), did()], "incomplete", True),
        ([did()] * 10, [did(LOST), *[did()] * 9], "go", False),
        ([did(LOST)], [did()], "go", False),
        ([did(LOST)], [did(Mishap("logged", "ConnectionError", "lost port 9090"))], "go", False),
        ([did(LOST)] * 3, [did(LOST, Mishap("logged", "TypeError", "verbose"))] * 3, "no-go", False),
    ],
)
def test_the_decision_and_whether_it_needs_more_attempts(old, new, decision, wants_more):
    columns = sides(old, new)
    assert (qualify(*columns).decision, bool(assess(*columns).requests)) == (decision, wants_more)


def test_a_waiver_for_one_measure_covers_no_other():
    columns = sides([did(collectives=9)] * 3, [did(LOST)] * 3)
    found = qualify(*columns, [Waiver(scenario="bug", metric="job.work", reason="fewer by design")])
    assert {each.metric: each.effect for each in found.changes} == {"job.work": "go", "job.errors": "no-go"}


def test_a_job_that_is_not_meant_to_train_can_be_accepted():
    columns = sides([did(optimizers=2)], [did(optimizers=2)])
    assert qualify(*columns).decision == "incomplete"
    assert (
        qualify(*columns, [Waiver(scenario="bug", metric="job.work", reason="It evaluates.")]).decision
        == "go"
    )


@pytest.mark.parametrize(("before", "decision"), [("unsupported", "go"), ("passed", "incomplete")])
def test_a_check_that_cannot_fail_is_not_covered_and_vouches_for_nothing(before, decision):
    unchecked = cell("untested", torch="new", reason="skipped: all NaN", optional=True)
    others = [cell("passed", "other", torch) for torch in ("old", "new")]
    run = run_of(cell(before, torch="old"), unchecked, *others)
    run.scenarios["bug"] = ScenarioInfo(title="bug", built_in=True)
    found = qualify(Side(run, "old"), Side(run, "new"))
    assert found.decision == decision and "1 check of bug that could not" in "".join(found.not_covered)


def shown_as(torch, *manners):
    found = cell("reproduced", torch=torch, expected="reproduced")
    crash = Cause(rank=0, kind="signal", signal="SIGABRT", message="Aborted")
    changes = {"crash": {"cause": crash}, "wrong": {"quiet": True}}
    found.attempts = [found.attempts[0].model_copy(update=changes[each]) for each in manners]
    return Side(run_of(found), torch)


def test_a_bug_that_shows_in_either_way_is_no_regression():
    assert assess(shown_as("old", "crash"), shown_as("new", "wrong")).requests
    columns = shown_as("old", *["crash"] * 9, "wrong"), shown_as("new", *["wrong"] * 10)
    assert qualify(*columns).decision == "go" and not assess(*columns).requests


def test_a_bug_that_got_worse_says_how():
    columns = shown_as("old", *["crash"] * 5), shown_as("new", *["wrong"] * 5)
    found = qualify(*columns)
    assert describe(found.changes[0]) == "regression (a crash before, a wrong answer now)"
    assert "a crash before, a wrong answer now" in terminal.render(found, columns[1])
