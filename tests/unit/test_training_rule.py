"""The rule for a training, on rows that are made up: for jobs that a CPU with gloo cannot give us."""

import itertools

import numpy as np
import pytest
from builders import cell, run_of

from matrix.core.redaction import Redactor
from matrix.core.verdicts import Verdict
from matrix.engine import progress
from matrix.rankside.training_rows import FIELDS, PARTS
from matrix.store.folder import RunFolder
from matrix.store.results import Attempt, MetricInfo, ScenarioInfo
from matrix.upgrade.decision import assess
from matrix.upgrade.evidence import Manner
from matrix.upgrade.sides import Side

OLD, NEW, STEPS = "2.10.0", "2.13.0", 30
NUMBERS = itertools.count()
FLOAT32, BFLOAT16 = 2.0**-24, 2.0**-8


def rows(noise=0.0, gradients=1.0, precision=FLOAT32, seed=None, parts=(), **fields):
    """`noise` is the share by which each value varies from run to run."""
    draw = np.random.default_rng(seed).normal
    step = np.arange(1.0, STEPS + 1)
    columns = {
        "step": step,
        "lr": 0.1,
        "trained": 4,
        "precision": precision,
        "loss_precision": FLOAT32,
        "weight_precision": FLOAT32,
        "loss": (1 + 1 / step) * draw(1, noise, STEPS),
        "grad_norm": gradients * draw(1, noise, STEPS),
        "weight_norm": 5 + step / 100,
    }
    columns |= fields
    named = [np.broadcast_to(columns.get(name, 0), STEPS) for name in FIELDS]
    return np.column_stack([*named, np.tile([*parts, *[0] * (PARTS - len(parts))], (STEPS, 1))])


def decided(folder, job, repeat=1, runs_more=True):
    """`job` gives the rows of a torch and a trial. Returns the answer and the cells, with all their runs."""
    seeds = itertools.count()

    def attempt(torch, trial=None):
        path = folder / f"{next(NUMBERS)}" / "training" / "node0"
        path.mkdir(parents=True)
        job(torch, trial, next(seeds)).tofile(path / "0-1.steps")
        return Attempt(verdict=Verdict.PASSED, seconds=1, fresh=True, files=path.parts[-3], trial=trial)

    cells = [
        cell("passed", "job", each, attempts=[attempt(each) for _ in range(repeat)]) for each in (OLD, NEW)
    ]
    run = run_of(*cells, scenarios={"job": ScenarioInfo(title="", training=MetricInfo())})
    while True:
        answer, requests = assess(Side(run, OLD, folder), Side(run, NEW, folder))
        requests = [each for each in requests if each.manner is not Manner.TRACE]
        if not (requests and runs_more):
            return answer, run.cells
        first = min(each.manner for each in requests)
        for request in dict.fromkeys(each for each in requests if each.manner == first):
            (own,) = [each for each in run.cells if each.id == request.cell]
            if request.trial:
                own.trials += (attempt(own.torch, request.trial),)
            else:
                own.attempts += [attempt(own.torch) for _ in range(request.attempts)]


def outcome(answer):
    return answer.decision, answer.training[0].agreement


def test_sides_that_agree_or_differ_by_one_rounding_need_no_trial(tmp_path):
    for gradients, agreement in ((1, "identical"), (1 + 5e-6, "rounding")):
        answer, cells = decided(
            tmp_path, lambda torch, *_, g=gradients: rows(gradients=g if torch == NEW else 1)
        )
        assert outcome(answer) == ("go", agreement) and not any(each.trials for each in cells)


@pytest.mark.parametrize(("fault", "expected"), [(1, ("go", "noise")), (1.01, ("no-go", "differs"))])
def test_a_job_whose_sums_come_in_any_order_is_judged_as_rounding(tmp_path, fault, expected):
    def job(torch, trial, seed):
        noise = np.geomspace(1e-7, 1e-3, STEPS) * (10 if trial and trial.kind == "nudged" else 1)
        return rows(noise, fault if torch == NEW else 1, seed=seed)

    assert outcome(decided(tmp_path, job)[0]) == expected


@pytest.mark.parametrize(
    ("noise", "fault", "decisions"),
    [
        (0.002, 1, {"go"}),
        (0.002, 1.01, {"no-go"}),
        (0.03, 1.01, {"no-go", "incomplete"}),
        (0.3, 1, {"incomplete"}),
    ],
)
def test_a_job_that_no_seed_tames_is_go_only_if_a_percent_would_show(tmp_path, noise, fault, decisions):
    answer, _ = decided(tmp_path, lambda torch, _, seed: rows(noise, fault if torch == NEW else 1, seed=seed))
    assert answer.decision in decisions and (answer.decision == "no-go" or outcome(answer)[1] == "noise")


def test_a_job_that_a_nudge_moves_by_percents_does_not_pass_a_percent(tmp_path):
    def job(torch, trial, seed):
        is_nudged = trial and trial.kind == "nudged"
        return rows(0.02 if is_nudged else 0, 1.01 if torch == NEW else 1, BFLOAT16, seed)

    answer, _ = decided(tmp_path, job)
    assert answer.decision == "incomplete" and "finer type" in answer.changes[0].detail


def test_a_target_that_computes_more_coarsely_gets_no_more_room_for_it(tmp_path):
    answer, _ = decided(
        tmp_path, lambda t, *_: rows(gradients=1.002, precision=BFLOAT16) if t == NEW else rows()
    )
    assert outcome(answer) == ("no-go", "differs")


def test_a_scaler_that_skipped_other_steps_is_no_proof_of_a_fault(tmp_path):
    answer, _ = decided(
        tmp_path, lambda t, *_: rows(gradients=2, loss_scale=8) if t == NEW else rows(loss_scale=16)
    )
    assert answer.decision == "incomplete" and "init_scale" in answer.changes[0].detail


@pytest.mark.parametrize(("parts", "decision"), [((3, 8), "go"), ((3.03, 8), "no-go")])
def test_a_gradient_that_only_one_side_has_summed_is_left_out_and_no_other(tmp_path, parts, decision):
    def job(torch, *_):
        own = parts if torch == NEW else (3, 4)
        return rows(gradients=np.hypot(*own), parts=own, unreduced=0b10 if torch == OLD else 0)

    answer, _ = decided(tmp_path, job)
    assert answer.decision == decision
    assert decision == "no-go" or any("some gradients of job" in each for each in answer.not_covered)


def test_a_trial_that_shows_nothing_is_incomplete_and_is_not_asked_for_again(tmp_path):
    def job(torch, trial, seed):
        return rows(gradients=2 if torch == NEW else 1)[: 0 if trial else None]

    answer, cells = decided(tmp_path, job)
    assert answer.decision == "incomplete" and [len(each.trials) for each in cells] == [1, 0]


@pytest.mark.parametrize(
    ("repeat", "fault", "decision"), [(2, 2, "no-go"), (1, 2, "incomplete"), (2, 1.0001, "incomplete")]
)
def test_runs_made_apart_block_only_what_neither_chance_nor_rounding_explains(
    tmp_path, repeat, fault, decision
):
    answer, _ = decided(
        tmp_path, lambda t, *_: rows(gradients=fault if t == NEW else 1), repeat, runs_more=False
    )
    assert answer.decision == decision


def test_a_training_that_ends_as_nan_on_both_sides_is_not_go(tmp_path):
    answer, _ = decided(tmp_path, lambda *_: rows(loss=np.append(np.ones(STEPS - 1), np.nan)))
    assert answer.decision == "incomplete"


def test_the_hint_for_a_long_job_is_given_once_and_not_while_it_waits(tmp_path, monkeypatch):
    told = []
    tracker = progress.Tracker(RunFolder(tmp_path, Redactor()), told.append)
    monkeypatch.setattr(progress, "_HINT_AFTER_SECONDS", -1)
    with tracker.running("job", "give --steps") as show:
        for has_begun in (False, True, True):
            show("step 1", has_begun)
            tracker.report()
    assert [each.message for each in told] == [None, "give --steps", None]
