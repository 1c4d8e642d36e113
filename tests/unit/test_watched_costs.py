"""Time and memory from the watched steps: what is named, what is measured again, and what is kept quiet."""

import itertools
import re

import numpy as np
import pytest
from builders import cell, run_of

from matrix.core.verdicts import Verdict
from matrix.rankside.training_rows import FIELDS, STEPS, WIDTH
from matrix.reports import html_page, numbers
from matrix.store.results import Attempt, MetricInfo, RankResult, ScenarioInfo
from matrix.upgrade.decision import assess
from matrix.upgrade.evidence import Manner
from matrix.upgrade.sides import Side
from matrix.upgrade.watched_steps import watched_steps

MB, COUNT = 1 << 20, 40
_numbers = itertools.count()


def write_rows(file, **columns):
    rows = np.ones((len(columns["step"]), WIDTH))
    for name, values in columns.items():
        rows[:, FIELDS.index(name)] = values
    file.parent.mkdir(parents=True, exist_ok=True)
    rows.tofile(file.with_suffix(STEPS))


def attempt(
    folder, wall=0.05, cpu=0.05, megabytes=300, peak=310, start_up=250, seconds=9, alone=False, crowding=0
):
    """A number stands for all the steps, and a list gives each its own."""
    files = f"files{next(_numbers)}"
    at, used = (np.cumsum(np.broadcast_to(each, COUNT)) for each in (wall, cpu))
    columns = {
        "step": range(1, COUNT + 1),
        "at": at,
        "cpu_seconds": used,
        "memory": np.multiply(megabytes, MB),
    }
    write_rows(folder / files / "training" / "node0" / "0-1", **columns)
    rank = RankResult(
        rank=0, node="n", peak_memory=peak * MB, start_up_memory=start_up * MB, crowding=crowding
    )
    return Attempt(
        verdict=Verdict.PASSED, seconds=seconds, fresh=True, alone=alone, files=files, ranks=[rank]
    )


def assessed(folder, old, new, **limits):
    cells = [
        cell("passed", torch=torch, attempts=[attempt(folder, **each) for each in attempts])
        for torch, attempts in (("2.7.1", old), ("2.10.0", new))
    ]
    run = run_of(*cells, scenarios={"bug": ScenarioInfo(title="bug", training=MetricInfo(), **limits)})
    qualification, requests = assess(Side(run, "2.7.1", folder), Side(run, "2.10.0", folder))
    return qualification, [each for each in requests if each.manner is not Manner.TRACE], run


def in_turns(*walls, **keys):
    return [{"wall": wall, "alone": True, **keys} for wall in walls]


def ratios_shown(qualification, run, folder):
    lines = [*itertools.chain(*numbers.of_a_qualification(qualification).values()), *qualification.warnings]
    page = html_page.render(run, qualification, folder)
    return {*re.findall(r": ([\d.]+)x", " ".join(lines)), *re.findall(r"([\d.]+)×</b>", page)}


@pytest.mark.parametrize(
    "target",
    [
        {"wall": [0.05, 0.06, 0.2, 0.3] * 10},  # a busy machine
        {"wall": 0.2, "crowding": 2},  # one that is busy throughout
        {"wall": [30, 5, 5] + [0.05] * 37, "cpu": [30, 5, 5] + [0.05] * 37, "seconds": 60},  # a slow start
        {"wall": 0.058, "cpu": 0.058, "megabytes": 350, "peak": 360},
        {"peak": 900, "start_up": 900},
        dict.fromkeys(("wall", "cpu"), [0.05] * 20 + [3] + [0.05] * 19),  # one step compiles
    ],
)
def test_noise_and_start_up_get_no_ratio_and_no_further_attempt(tmp_path, target):
    qualification, requests, run = assessed(tmp_path, [{}], [target])
    assert (requests, qualification.warnings, ratios_shown(qualification, run, tmp_path)) == ([], [], set())
    shown = [(cost.quantity, cost.watched, cost.ratio) for cost in qualification.costs]
    assert shown == [("step_seconds", True, None), ("peak_memory", True, None)]


def test_a_small_job_is_not_measured_again(tmp_path):
    small = [[{"wall": seconds, "cpu": seconds}] for seconds in (0.002, 0.008)]
    assert assessed(tmp_path, *small)[1] == []


@pytest.mark.parametrize("target", [{"wall": 0.07, "cpu": 0.07}, {"wall": 0.1}], ids=["works", "waits"])
def test_steps_that_look_much_slower_are_measured_in_turns_unless_the_job_is_long(tmp_path, target):
    _, requests, _ = assessed(tmp_path, [{}], [target])
    assert [(each.manner, each.attempts) for each in requests] == [(Manner.IN_TURNS, 3)] * 2
    qualification, requests, run = assessed(tmp_path, [{}], [target | {"seconds": 900}])
    assert (qualification.decision, requests, ratios_shown(qualification, run, tmp_path)) == ("go", [], set())
    assert ["may be slower" in warning for warning in qualification.warnings] == [True]


@pytest.mark.parametrize(
    ("walls", "ratios", "warnings", "further"),
    [
        ((0.1, 0.098, 0.102), {"2.00"}, ["bug is slower"], []),
        ((0.025, 0.0245, 0.0255), {"0.50"}, [], []),
        ((0.05, 0.06, 0.045), set(), [], []),
        ((0.05, 0.1, 0.2), set(), ["bug may be sl"], [2, 2]),
        ((0.05, 0.1, 0.2, 0.1, 0.04), set(), ["bug may be sl"], []),
    ],
)
def test_rounds_in_turns_settle_it_and_nothing_blocks(tmp_path, walls, ratios, warnings, further):
    old = [{}, *in_turns(*[0.05] * len(walls))]
    qualification, requests, run = assessed(tmp_path, old, [{"wall": 0.3}, *in_turns(*walls)])
    assert (qualification.decision, qualification.changes) == ("go", [])
    assert ratios_shown(qualification, run, tmp_path) == ratios
    assert [warning[:13] for warning in qualification.warnings] == warnings
    assert [each.attempts for each in requests] == further


def test_much_more_memory_is_named_at_once(tmp_path):
    qualification, requests, run = assessed(tmp_path, [{}], [{"megabytes": 610, "peak": 620}])
    assert (qualification.decision, requests, ratios_shown(qualification, run, tmp_path)) == (
        "go",
        [],
        {"2.00"},
    )
    assert ["needs more memory" in warning for warning in qualification.warnings] == [True]


@pytest.mark.parametrize(
    ("old", "new", "blocked"),
    [
        ({}, {}, {}),
        ({}, {"wall": [20] + [0.05] * 39, "peak": 900, "start_up": 900}, {}),
        ({}, {"wall": 0.06}, {"seconds": "1.20x"}),
        ({}, {"wall": [0.05, 0.05, 0.05, 0.09] * 10}, {"seconds": "1.20x"}),
        ({}, {"peak": 620}, {"peak_memory": "2.00x"}),  # it comes and goes within a step
        ({"peak": 500, "start_up": 500}, {"megabytes": 450, "peak": 520}, {"peak_memory": "1.50x"}),
        ({"peak": 500, "start_up": 500}, {"peak": 520}, {}),
        ({}, {"megabytes": [300 + step / 4 for step in range(COUNT)]}, {"peak_memory": "It leaks"}),
    ],
)
def test_the_gates_judge_the_watched_steps(tmp_path, old, new, blocked):
    sides = ([each | {"alone": True}] * 3 for each in (old, new))
    qualification, requests, run = assessed(tmp_path, *sides, max_slowdown=0.1, max_memory_growth=0.1)
    changes = {change.metric: change for change in qualification.changes}
    assert (changes.keys(), requests) == (blocked.keys(), [])
    for metric, words in blocked.items():
        assert changes[metric].effect == "no-go" and words in changes[metric].detail
    assert "1.00" not in ratios_shown(qualification, run, tmp_path)


def test_steps_are_timed_across_optimizers_thinned_rows_and_processes(tmp_path):
    steps = np.repeat([*range(1, 21), *range(22, 41, 2)], 2)
    at = steps * 0.5 - np.tile([0.3, 0], 30)
    for name, began in (("0-1", 0), ("0-2", 1000)):
        write_rows(tmp_path / "files/training/node0" / name, step=steps, at=began + at, cpu_seconds=at / 2)
    write_rows(tmp_path / "files/training/node0/1-1", step=[1, 2, 3], at=[0, 9, 18])  # too few to time
    found = watched_steps(tmp_path, Attempt(verdict=Verdict.PASSED, seconds=1, fresh=True, files="files"))
    assert (found.steps, found.mean, found.fastest, found.cpu) == pytest.approx((64, 0.5, 0.5, 0.25))
