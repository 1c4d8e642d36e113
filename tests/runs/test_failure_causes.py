"""An error on the target alone is one cause, with the job's own line and a next step."""

import json

import pytest
import support

SIDES = support.OLD_TORCH, support.TORCH
ON_THE_TARGET = f"torch.__version__.startswith('{support.TORCH}')"
FIRST_LINE = support.PRELUDE.count("\n") + 1
LOGS_AND_GOES_ON = """\
import logging
for options in ({}, {"verbose": False}):
    try:
        optimizer = torch.optim.SGD([torch.nn.Parameter(torch.ones(1))], lr=0.1)
        torch.optim.lr_scheduler.StepLR(optimizer, 1, **options)
        optimizer.step()
    except TypeError:
        logging.exception("that one failed")
"""
RAISES_AGAIN = """\
try:
    import parts.agent
except ImportError as error:
    raise RuntimeError(f"no agent: {error}") from error
"""
RESUMES = """\
import fractions
path = f"{sys.argv[2]}/{rank}.pt"
state = torch.load(path) if sys.argv[1] == "read" else torch.save(fractions.Fraction(1, 3), path)
"""
LACKS_A_KEY = f"""\
import tempfile, torch.distributed.checkpoint as dcp
if {ON_THE_TARGET}:
    dcp.save({{"weight": torch.ones(1)}}, checkpoint_id=(folder := tempfile.mkdtemp()))
    dcp.load({{"momentum": torch.ones(1)}}, checkpoint_id=folder)
"""
IN_A_WORKER = f"""\
def collate(batch):
    assert not {ON_THE_TARGET}, "this batch is empty"
list(torch.utils.data.DataLoader([1], num_workers=1, collate_fn=collate))
"""


@pytest.fixture(scope="module")
def answer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("failures")
    support.write_scenario(folder, "logs", LOGS_AND_GOES_ON)
    support.write_files(
        support.write_scenario(folder, "imports", RAISES_AGAIN),
        {"parts/agent.py": "from torch.distributed.elastic.agent.server.api import log\n"},
    )
    handoff = {"write": ["write", "{handoff}"], "read": ["read", "{handoff}"]}
    support.write_scenario(folder, "resumes", RESUMES, handoff=handoff)
    support.write_scenario(folder, "key", LACKS_A_KEY)
    support.write_scenario(folder, "worker", IN_A_WORKER)
    out = tmp_path_factory.mktemp("run") / "out"
    return support.qualified(out, *sorted(folder.iterdir()), sides=SIDES, world_size=1, ray=False)


def cause_of(answer, scenario):
    """Its one cause, which must explain all of its changes."""
    _, qualification = answer
    ((place, cause),) = [
        each for each in enumerate(qualification["causes"]) if each[1]["scenario"] == scenario
    ]
    changes = [each for each in qualification["changes"] if each["scenario"] == scenario]
    assert {each["cause"] for each in changes} == {place}
    assert (cause["kind"], cause["effect"]) == ("behaviour", "no-go") and cause["next_step"]
    return cause, changes


def test_a_logged_error_and_the_work_that_it_cost_are_one_cause(answer):
    cause, changes = cause_of(answer, "logs")
    assert {each["metric"] for each in changes} == {"job.errors", "job.work"}
    assert (cause["at"], cause["call"]) == (f"repro.py:{FIRST_LINE + 4}", "torch.optim.lr_scheduler.StepLR")
    assert "'verbose'" in cause["summary"]


def test_an_import_is_blamed_and_not_the_line_that_raises_it_again(answer):
    cause, _ = cause_of(answer, "imports")
    assert (cause["at"], cause["call"]) == (
        "parts/agent.py:1",
        "torch.distributed.elastic.agent.server.api.log",
    )
    assert "ImportError: cannot import name 'log'" in cause["summary"]


def test_a_checkpoint_that_fails_from_both_writers_names_the_argument_and_the_cure(answer):
    cause, changes = cause_of(answer, "resumes")
    assert len(changes) == 2 and (cause["call"], cause["stage"]) == ("torch.load", "read")
    assert "weights_only" in cause["summary"] and "safe_globals" in cause["next_step"]
    assert "x1b" not in answer[0].process.stdout


def test_a_distributed_checkpoint_names_its_missing_key(answer):
    cause, _ = cause_of(answer, "key")
    assert "Missing key in checkpoint state_dict: momentum" in cause["summary"]
    assert (cause["at"], cause["call"]) == (f"repro.py:{FIRST_LINE + 3}", "dcp.load")


def test_a_workers_error_points_into_the_worker(answer):
    cause, _ = cause_of(answer, "worker")
    assert "AssertionError: this batch is empty" in cause["summary"]
    assert (cause["at"], cause["call"]) == (f"repro.py:{FIRST_LINE + 1}", None)


def test_bisect_shows_the_error_that_it_followed(tmp_path):
    scenario = support.write_scenario(tmp_path, "bug", f"assert not {ON_THE_TARGET}, 'it broke'")
    finished = support.run(
        tmp_path / "out", scenario, command="bisect", torch=",".join(SIDES), world_size=1, ray=False
    )
    (boundary,) = json.loads((finished.folder / "bisect.json").read_text())["boundaries"]
    assert (boundary["error"], boundary["at"]) == (
        "rank 0: AssertionError: it broke",
        f"repro.py:{FIRST_LINE}",
    )
    assert f"It followed this at {boundary['at']}: {boundary['error']}" in finished.process.stdout
