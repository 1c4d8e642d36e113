"""The journal, and run folders of every released format."""

import json
import shutil

import pytest
from builders import cell, run_of
from hypothesis import given, settings
from hypothesis import strategies as st
from support import REPOSITORY, matrix, write_scenario

from matrix.core.errors import InputError
from matrix.core.redaction import Redactor
from matrix.engine.records import describe_scenario
from matrix.spec import discovery
from matrix.store import results_file
from matrix.store.folder import RunFolder, load_run
from matrix.store.results import Attempt, RunInfo
from matrix.store.training import read_training

SAMPLES = REPOSITORY / "tests" / "samples"
NAMES = ["one", "twö", "three"]


@pytest.fixture(scope="module")
def whole_journal(tmp_path_factory):
    folder = RunFolder(tmp_path_factory.mktemp("whole"), Redactor())
    folder.describe(RunInfo())
    folder.plan(cell("untested", name, pending=True) for name in NAMES)
    for name in NAMES:
        folder.record(cell("reproduced", name, message="line\nbreak"))
    folder.finish()
    return (folder.path / "journal.jsonl").read_bytes()


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.data())
def test_a_journal_cut_at_any_byte_reads_and_goes_on(tmp_path_factory, whole_journal, data):
    kept = whole_journal[: data.draw(st.integers(0, len(whole_journal)))]
    path = tmp_path_factory.mktemp("cut")
    (path / "journal.jsonl").write_bytes(kept)
    finished = NAMES[: max(0, kept.count(b"\n") - 2)]
    assert [each.scenario for each in load_run(path).cells if each.verdict.ran] == finished

    folder = RunFolder(path, Redactor())
    folder.record(cell("passed", "later"))
    folder.finish()
    (path / "results.json").unlink()
    assert [each.scenario for each in load_run(path).cells if each.verdict.ran] == [*finished, "later"]


@pytest.mark.parametrize("removed", ["journal.jsonl", "results.json"])
def test_a_format_1_run_folder_opens_whole(tmp_path, removed):
    folder = shutil.copytree(SAMPLES / "format-1" / "run", tmp_path / "moved")
    (folder / removed).unlink()
    run = load_run(folder)
    assert [(each.torch, each.verdict) for each in run.cells] == [
        ("2.1.2", "reproduced"),
        ("2.7.1", "passed"),
    ]
    assert "does not support" in (folder / run.cells[0].attempts[0].ranks[0].log).read_text()
    assert "2.1.2 to 2.7.1: go" in matrix("report", folder).stdout


def test_the_stored_rows_of_a_training_read_as_the_job_printed_them():
    attempt = Attempt(verdict="passed", seconds=0, fresh=True, files="watched")
    rows = read_training(SAMPLES / "format-1", attempt)[0]
    assert rows["loss"][[0, -1]].round(4).tolist() == [5.7443, 2.1509]
    assert (rows["step"][-1], rows["lr"][0], rows["trained"][0]) == (8, 0.05, 3)
    assert (rows["parts"] ** 2).sum(axis=1) ** 0.5 == pytest.approx(rows["grad_norm"])


def test_a_format_1_scenario_opens_whole():
    base, variant = discovery.select([str(SAMPLES / "format-1" / "every-key")])
    assert set(type(base.definition).model_fields) - base.definition.model_fields_set == {
        "role",
        "needs_group",
        "brings",
        "project",
        "link",
        "steps",
        "watch",
        "metrics",
        "max_slowdown",
        "max_memory_growth",
        "handoff",
        "require_rollback",
        "share_group",
        "listed_params",
        "group_by",
        "expectations",
        "instead",
        "changed_in",
        "api",
        "handled_by",
        "difference",
        "incidental",
    }
    assert (variant.name, variant.definition.role, len(base.param_sets)) == (
        "every-key/by-hand",
        "workaround",
        2,
    )


def test_a_newer_format_is_refused_by_name(tmp_path):
    (tmp_path / "results.json").write_text('{"format": 99, "cells": []}')
    refused = matrix("report", tmp_path)
    assert refused.returncode == 2 and "format 99" in refused.stderr


def test_the_password_of_a_package_with_pip_flags_is_not_stored(tmp_path):
    package = {"spec": "thing @ https://me:hunter2pass@example.invalid/thing.whl", "no_deps": True}
    written = write_scenario(tmp_path, "bug", "", requires={"packages": [package]})
    (scenario,) = discovery.select([str(written)])
    (tmp_path / "run").mkdir()
    folder = RunFolder(tmp_path / "run", Redactor())
    folder.describe(RunInfo(scenarios={"bug": describe_scenario(scenario)}))
    folder.finish()
    texts = [path.read_text() for path in folder.path.iterdir()]
    assert texts and all("--no-deps" in text and "hunter2pass" not in text for text in texts)


def test_a_password_in_a_cell_that_never_runs_is_not_stored(tmp_path):
    folder = RunFolder(tmp_path, Redactor())
    folder.describe(RunInfo())
    folder.plan([cell("untested", params={"url": "https://me:hunter2pass@example.invalid"})])
    folder.finish()
    assert load_run(tmp_path).cells[0].params == {"url": "https://***@example.invalid"}
    assert not [path for path in tmp_path.iterdir() if "hunter2pass" in path.read_text()]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("indent", [None, 1, 2])
def test_results_read_the_same_in_any_layout(tmp_path, encoding, indent):
    run = run_of(*(cell("reproduced", name, message='"], {', params={"n": name}) for name in NAMES))
    data = json.loads("".join(results_file.pieces_of(run)))
    assert data == run.model_dump(mode="json")
    ours = "".join(results_file.pieces_of(run))
    for text in (ours, ours.replace("\n", "\r\n"), json.dumps(data, indent=indent, sort_keys=indent == 2)):
        (tmp_path / "results.json").write_text(text, encoding)
        assert load_run(tmp_path).model_dump() == run.model_dump()


def test_results_may_hold_what_only_pythons_json_writes(tmp_path):
    data = run_of(cell("passed")).model_dump(mode="json")
    data["options"] = {"large": 10**30, "infinite": float("inf"), "not utf-8": "\udc80"}
    (tmp_path / "results.json").write_text(json.dumps(data))
    assert load_run(tmp_path).options == data["options"]


def test_results_that_were_cut_short_are_refused(tmp_path):
    text = "".join(results_file.pieces_of(run_of(cell("passed")))).rstrip()
    for end in range(0, len(text), 11):
        (tmp_path / "results.json").write_text(text[:end])
        with pytest.raises(InputError, match="results.json"):
            load_run(tmp_path)
