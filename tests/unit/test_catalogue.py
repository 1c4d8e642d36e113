"""The built-in catalogue, and looking logs up in it. `.ci/run` checks its claims on real releases."""

import json
import shutil
from dataclasses import replace

import pytest
from identifying import identify
from support import matrix

from matrix.diagnosis.known_stacks import known_stacks
from matrix.spec.bundle import Bundle
from matrix.spec.discovery import load_catalogue
from matrix.upgrade.reach.stored_marks import current_marks, stored

CATALOGUE = load_catalogue()
REPORTS = [row for row in CATALOGUE if "/" not in row.name and "sweep" not in row.definition.tags]
PRODUCTION_LOG = """\
2026-03-01T10:00:01.120Z 3: [rank3]: Traceback (most recent call last):
2026-03-01T10:00:01.121Z 0: [rank0]: Traceback (most recent call last):
2026-03-01T10:00:01.122Z 3: [rank3]:   File "/app/train.py", line 88, in evaluate
2026-03-01T10:00:01.123Z 0: [rank0]: RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer
2026-03-01T10:00:01.124Z 3: [rank3]:     dist.all_gather(outputs, logits)
2026-03-01T10:00:01.125Z 3: [rank3]: \x1b[31mRuntimeError\x1b[0m: Inplace update to inference tensor outside InferenceMode is not allowed.
E0301 10:00:03.000000 77 torch/distributed/elastic/multiprocessing/api.py:869] failed (exitcode: 1) local_rank: 3
torch.distributed.elastic.multiprocessing.errors.ChildFailedError:
"""  # noqa: E501


def test_at_least_50_distinct_reports_were_measured_to_reproduce():
    measured = [
        row for row in REPORTS if any(claim.evidence == "measured" for claim in row.definition.affects or ())
    ]
    assert len({row.definition.source for row in measured} - {None}) >= 50


@pytest.mark.parametrize("row", REPORTS, ids=lambda row: row.name)
def test_each_entry_has_a_link_tags_and_a_signature(row):
    about = row.definition
    assert (
        about.source.startswith("https://") if about.source else "No public report was found" in about.notes
    )
    assert about.tags and about.error


def test_on_a_gpu_only_the_release_that_has_run_there_is_claimed_as_measured():
    for row in CATALOGUE:
        for claim in row.definition.claims:
            backends = claim.backends or row.definition.requires.backends
            if claim.evidence == "measured" and backends != ("gloo",):
                assert str(claim.torch).removeprefix("==") == "2.11.0", row.name


def test_each_known_stack_belongs_to_an_entry():
    assert known_stacks().keys() <= {row.name for row in REPORTS} and len(known_stacks()) > 40


def test_the_stored_marks_are_those_of_each_entrys_present_code():
    stale = [row.name for row in CATALOGUE if current_marks(row) is None]
    assert not stale and stored().keys() == {row.name for row in CATALOGUE}, "run `python scripts/marks.py`"


def test_an_edit_of_its_script_or_arguments_makes_an_entrys_marks_stale(tmp_path):
    row = REPORTS[0]
    folder = shutil.copytree(row.bundle.folder, tmp_path / "entry")
    retitled = replace(
        row, bundle=Bundle(folder), definition=row.definition.model_copy(update={"title": "new"})
    )
    assert current_marks(retitled)
    assert (
        current_marks(replace(row, definition=row.definition.model_copy(update={"args": ("new",)}))) is None
    )
    (folder / "repro.py").write_text("import torch\n")
    assert current_marks(replace(row, bundle=Bundle(folder))) is None


def test_a_production_log_finds_its_entry():
    found = json.loads(matrix("identify", "-", "--format", "json", stdin=PRODUCTION_LOG).stdout)["matches"]
    assert [match["name"] for match in found] == ["all-gather-inference-mode"]
    assert found[0]["source"].endswith("/126032") and found[0]["affects"]


def test_a_hang_is_found_by_its_stack_dump():
    dump = 'Thread 0x7f (most recent call first):\n  File "schedules.py", line 9 in _step_microbatches\n'
    assert [match.scenario.name for match in identify(dump, CATALOGUE)] == ["pipeline-1f1b-hang"]


@pytest.mark.parametrize(
    "log",
    [
        "",
        "epoch 3: loss 0.12, 40 jobs retired\ntorch\nValueError: bad batch",
        "[rank0]: RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.2]:5555",
        '  File "a.py", line 1, in new_group\n    log("Invalid scalar type")\nKeyError: 1',
        "IndexError: Dimension out of range (expected to be in range of [-2, 1], but got 5)",
        "a.py:3: UserWarning: Invalid scalar type",
    ],
)
def test_an_unrelated_log_matches_nothing(log):
    assert identify(log, CATALOGUE) == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_log_is_read_however_it_was_saved(tmp_path, encoding):
    log = "époque 1\r\nRuntimeError: Backend gloo does not support _reduce_scatter_base\r\n"
    (tmp_path / "job.log").write_bytes(log.encode(encoding) + b"\x81\xff" * (encoding == "utf-8"))
    assert matrix("identify", tmp_path / "job.log").stdout.startswith("gloo-reduce-scatter-missing")
