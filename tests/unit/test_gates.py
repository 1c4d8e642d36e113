"""Time and memory as gates, and the flags and keys that ask for numbers and checkpoints."""

import json
import subprocess

import pytest
from builders import cell, qualify, run_of
from support import matrix, write_scenario

from matrix.core.verdicts import Verdict
from matrix.reports.commands import rerun_command
from matrix.reports.standalone import standalone_commands
from matrix.store.results import (
    Attempt,
    BackendInfo,
    Build,
    HandoffInfo,
    MetricInfo,
    RankResult,
    ScenarioInfo,
    Timing,
)
from matrix.upgrade.decision import assess
from matrix.upgrade.evidence import Manner
from matrix.upgrade.sides import Side

MB, FLAT = 1 << 20, [300] * 16


def side(torch, seconds=(1, 1, 1), megabytes=FLAT, gpu=None):
    attempts = [
        Attempt(
            verdict=Verdict.PASSED,
            seconds=9,
            fresh=True,
            alone=True,
            ranks=[RankResult(rank=0, node="n", peak_memory=int(max(megabytes) * MB), peak_gpu_memory=gpu)],
            timing=Timing(
                work_seconds=5, step_seconds=each, steps=200, memory=[int(m * MB) for m in megabytes]
            ),
        )
        for each in seconds
    ]
    return cell("passed", torch=torch, attempts=attempts)


def columns(old, new):
    about = ScenarioInfo(title="bug", max_slowdown=0.1, max_memory_growth=0.1)
    run = run_of(side("2.7.1", **old), side("2.10.0", **new), scenarios={"bug": about})
    return Side(run, "2.7.1"), Side(run, "2.10.0")


@pytest.mark.parametrize(
    ("old", "new", "wanted"),
    [
        ({}, {"seconds": (1.02, 1.04, 1.03)}, {}),
        ({}, {"seconds": (1.3, 1.32, 1.29)}, {"seconds": "no-go"}),
        ({}, {"seconds": (0.8, 1.4, 1.1)}, {"seconds": "incomplete"}),
        ({"seconds": (1, 2, 3)}, {"seconds": (1.01, 2, 3.01)}, {}),  # the machine slows both
        ({}, {"megabytes": [320] * 16}, {}),
        ({}, {"megabytes": [300] * 8 + [320] * 8}, {}),  # one jump
        ({}, {"megabytes": [300 + part for part in range(16)]}, {"peak_memory": "no-go"}),
        ({"megabytes": [*range(300, 316)]}, {"megabytes": [*range(305, 321)]}, {}),  # it leaked before too
        ({"gpu": 100 * MB}, {"gpu": 120 * MB}, {"peak_memory": "no-go"}),
    ],
)
def test_a_gate_needs_the_whole_interval_on_one_side_of_its_limit(old, new, wanted):
    assert {change.metric: change.effect for change in qualify(*columns(old, new)).changes} == wanted


@pytest.mark.parametrize("lacking", [0, 1, 6])
def test_a_gate_on_a_gpu_needs_its_peak_from_every_attempt(lacking):
    sides = columns({"gpu": MB}, {"gpu": MB})
    sides[0].run.backends = {"gloo": BackendInfo(backend="gloo", device="cuda")}
    for attempt in [attempt for each in sides[0].run.cells for attempt in each.attempts][:lacking]:
        attempt.ranks[0].peak_gpu_memory = None
    assert [change.effect for change in qualify(*sides).changes] == (["incomplete"] if lacking else [])


def test_only_a_doubt_asks_for_more_rounds():
    assert assess(*columns({}, {})).requests == []
    requests = assess(*columns({}, {"seconds": (0.8, 1.4, 1.1)})).requests
    assert [(each.manner, each.so_far + each.attempts) for each in requests] == [(Manner.IN_TURNS, 5)] * 2


def test_a_gate_warns_of_builds_from_two_sources():
    sides = columns({}, {})
    for each, source in zip(sides[0].run.cells, ("conda", "pypi"), strict=True):
        each.build = Build(source=source, python="3.11")
    assert ["may be the build's" in warning for warning in qualify(*sides).warnings] == [True]


def test_a_gate_on_runs_that_were_not_measured_is_incomplete():
    about = ScenarioInfo(title="bug", max_slowdown=0.1, metrics={"loss": MetricInfo()})
    run = run_of(cell("passed"), cell("passed", torch="2.10.0"), scenarios={"bug": about})
    decided = qualify(Side(run, "2.7.1"), Side(run, "2.10.0"))
    assert decided.decision == "incomplete" and {c.metric for c in decided.changes} == {"loss", "seconds"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--max-slowdown", "0.1"], "not a percentage such as 10%"),
        (["--max-memory-growth", "-5%"], "not a percentage"),
        (["--metric", "loss=("], "not a regular expression"),
        (["--metric", r"loss=\d+"], "needs one group"),
        (["--metric", "seconds"], "our own measure"),
        (["--rtol", "0.1", "--no-watch"], "go with --metric"),
        (["--steps", "0"], "steps"),
        (["--require-rollback"], "needs checkpoints"),
        (["--write", "--save {handoff}"], "go together"),
        (["--write", "a", "--read", "b"], "put {handoff} in the arguments"),
    ],
)
def test_a_flag_that_cannot_work_is_refused_with_its_cause(tmp_path, flags, message):
    process = matrix("plan", write_scenario(tmp_path, "job", "") / "repro.py", *flags)
    assert process.returncode == 2 and message in " ".join(process.stderr.split())


def test_a_plan_has_a_cell_for_each_writer_and_reader_and_a_writer_may_be_named():
    def pairs(*more):
        words = ["sweep-checkpoints", "--param", "kind=dcp-ddp", "--backend", "gloo", "--world-size", 2]
        cells = json.loads(matrix("plan", *words, "--format", "json", *more).stdout)["cells"]
        return {(each["params"]["written_by"], each["torch"]): each["expected"] for each in cells}

    assert len(pairs("--torch", "2.7.1,2.10.0,2.13.0")) == 9
    assert pairs("--torch", "2.13.0", "--param", "written_by=2.5.1") == {("2.5.1", "2.13.0"): "reproduced"}


def test_the_commands_for_a_checkpoints_cell_write_it_first():
    handoff = HandoffInfo(write=["--save", "{handoff}"], read=["--load", "{handoff}"], read_world_size=1)
    about = ScenarioInfo(
        title="bug", selector=["bug"], code="", handoff=handoff, metrics={"loss": MetricInfo()}
    )
    failed = cell("reproduced", torch="2.10.0", params={"written_by": "2.7.1"})
    run = run_of(failed, scenarios={"bug": about}, options={"metrics": ["loss"]})
    commands = standalone_commands(run, failed)
    folder = commands.split()[1]
    assert commands.splitlines()[1:] == [
        "pip install torch==2.7.1 numpy",
        f"MATRIX_BACKEND=gloo MATRIX_DEVICE=cpu torchrun --nproc_per_node=2 repro.py --save {folder}",
        "pip install torch==2.10.0 numpy",
        f"MATRIX_BACKEND=gloo MATRIX_DEVICE=cpu torchrun --nproc_per_node=1 repro.py --load {folder}",
    ]
    assert subprocess.run(["sh", "-n", "-c", commands]).returncode == 0
    assert rerun_command(run, failed).endswith("--param written_by=2.7.1 --metric loss")
