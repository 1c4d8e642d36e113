"""Markdown, JUnit, CSV and the published schemas."""

import csv
import io
import json
import os
import runpy
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest
import support
from builders import cell, qualify, run_of
from support import write_scenario

from matrix.engine.records import describe_scenario
from matrix.reports import csv_rows, junit, markdown
from matrix.reports.excerpts import excerpt, read_log
from matrix.reports.standalone import standalone_commands
from matrix.spec import discovery
from matrix.spec.waivers import Waiver
from matrix.store.decisions import Bisection, Boundary
from matrix.store.results import BackendInfo, ScenarioInfo, TorchInfo
from matrix.upgrade.sides import Side

NOWHERE = Path("nowhere")
HOSTILE = "<img src=x> a|b `c` [d](e) \x1b[2J \x00 \ufffe ]]> @someone"


def upgrade(*pairs, waivers=(), **keys):
    """Each pair is a scenario's verdict before and after."""
    cells = [
        cell(verdict, f"s{number}", torch, **keys)
        for number, pair in enumerate(pairs)
        for torch, verdict in zip(("2.7.1", "2.10.0"), pair, strict=True)
    ]
    run = run_of(*cells)
    return run, qualify(Side(run, "2.7.1"), Side(run, "2.10.0"), waivers)


def cases(run, qualification=None):
    root = ElementTree.fromstring(junit.render(run, qualification, NOWHERE))
    for key, tag in {
        "tests": "testcase",
        "failures": "failure",
        "errors": "error",
        "skipped": "skipped",
    }.items():
        assert int(root.get(key)) == len(root.findall(f".//{tag}"))
    return root.findall(".//testcase")


def outcomes(run, qualification=None):
    tags = ("failure", "error", "skipped")
    return [next((e.tag for e in case if e.tag in tags), "ok") for case in cases(run, qualification)]


@pytest.mark.parametrize(
    ("verdict", "expected", "outcome"),
    [
        ("passed", "passed", "ok"),
        ("reproduced", "reproduced", "ok"),
        ("reproduced", None, "ok"),
        ("reproduced", "passed", "failure"),
        ("passed", "reproduced", "failure"),
        ("flaky", "passed", "failure"),
        ("other-failure", None, "failure"),
        ("untested", "passed", "skipped"),
        ("not-applicable", None, "skipped"),
        ("infra-error", "passed", "error"),
    ],
)
@pytest.mark.quick
def test_junit_outcome_of_a_cell(verdict, expected, outcome):
    assert outcomes(run_of(cell(verdict, expected=expected), cell("passed", "other"))) == [outcome, "ok"]


@pytest.mark.quick
def test_junit_tells_an_expected_reproduction_from_a_pass_under_the_same_name():
    (bug,), (fine,) = (cases(run_of(cell(verdict, expected=verdict))) for verdict in ("reproduced", "passed"))
    assert bug.find("system-out").text == "reproduced, as expected: rank 0: RuntimeError: boom"
    assert bug.find("properties/property[@name='verdict']").get("value") == "reproduced"
    assert bug.get("name") == fine.get("name")


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (run_of(cell("passed"), cell("untested", "b", pending=True)), "the run stopped before 1 cell"),
        (run_of(cell("passed"), cell("untested", "b"), strict=True), "1 cell untested under --strict"),
        (run_of(cell("untested")), "no cell ran"),
    ],
)
@pytest.mark.quick
def test_junit_of_an_incomplete_run_is_not_green(run, message):
    assert outcomes(run)[-2:] == ["skipped", "error"]
    assert cases(run)[-1].find("error").get("message") == message


@pytest.mark.parametrize(
    ("pair", "wanted"),
    [
        (("passed", "reproduced"), ["ok", "failure"]),
        (("reproduced", "passed"), ["ok", "ok"]),
        (("reproduced", "reproduced"), ["ok", "ok"]),
        (("other-failure", "other-failure"), ["ok", "error"]),
        (("infra-error", "passed"), ["error", "error"]),
        (("passed", "untested"), ["ok", "skipped", "error"]),
    ],
)
@pytest.mark.quick
def test_junit_of_a_qualification_fails_what_blocks_and_not_surprises(pair, wanted):
    assert outcomes(*upgrade(pair, expected="unsupported")) == wanted


@pytest.mark.quick
def test_junit_does_not_fail_a_waived_regression():
    decided = upgrade(("passed", "reproduced"), waivers=[Waiver(scenario="s0", reason="we never slice")])
    assert outcomes(*decided) == ["ok", "ok"]
    assert "waived: we never slice" in cases(*decided)[1].find("system-out").text


@pytest.mark.quick
def test_a_decision_beside_a_run_without_its_target_still_shows():
    _, qualification = upgrade(("passed", "reproduced"))
    run = run_of(cell("passed", "s0"))
    assert outcomes(run, qualification) == ["ok", "failure"]
    assert "Regressions" in markdown.render(run, qualification, NOWHERE)


@pytest.mark.quick
def test_junit_spells_out_control_characters():
    (case,) = cases(run_of(cell("other-failure", HOSTILE, message=HOSTILE)))
    assert r"<img src=x> a|b `c` [d](e) \x1b[2J \x00 \ufffe ]]>" in case.find("failure").get("message")


def csv_of(run, qualification=None):
    return list(csv.DictReader(io.StringIO(csv_rows.render(run, qualification, NOWHERE))))


@pytest.mark.quick
def test_csv_has_a_row_for_each_cell_and_the_change_on_the_target():
    before, after = csv_of(*upgrade(("passed", "reproduced"), params={"op": 'a,"b'}))
    assert (before["torch"], before["verdict"], before["change"]) == ("2.7.1", "passed", "")
    assert (after["change"], after["effect"], after["waived"]) == ("regression", "no-go", "false")
    assert after["cause"] == "rank 0: RuntimeError: boom"
    assert json.loads(after["params"]) == {"op": 'a,"b'}


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " \n=1"])
@pytest.mark.quick
def test_csv_holds_no_formula(text):
    (row,) = csv_of(run_of(cell("untested", text, reason=text)))
    assert row["scenario"] == row["reason"] == f"'{text.strip()}"


@pytest.mark.quick
def test_markdown_has_what_an_upstream_issue_needs():
    about = ScenarioInfo(title="It breaks", source="https://example.org/1", code="print('```')\n")
    cells = [cell("passed", torch="2.6.0"), cell("reproduced"), cell("reproduced", world_size=4)]
    cells[1].cause.traceback = '  File "/home/me/env/lib/python3.11/site-packages/torch/nn.py", line 1'
    text = markdown.render(run_of(*cells, scenarios={"bug": about}, platform="Linux"), None, NOWHERE)
    for wanted in [
        "| bug | gloo | 2 | passed | reproduced |",
        "It breaks (<https://example.org/1>)",
        "**Range:** gloo, 2 and 4 ranks, 2.7.1",
        "pip install torch==2.7.1",
        "torchrun --nproc_per_node=2 repro.py",
        "rank 0: RuntimeError: boom",
        'File ".../torch/nn.py"',
        "````python\nprint('```')\n````",
        "- Platform: Linux",
    ]:
        assert wanted in text


@pytest.mark.quick
def test_markdown_of_many_scenarios_starts_with_the_decision_and_leaves_scripts_out():
    run, qualification = upgrade(*[("reproduced", "reproduced")] * 40, ("passed", "reproduced"))
    run.scenarios = {"s40": ScenarioInfo(title="It breaks", code="the_script()")}
    text = markdown.render(run, qualification, NOWHERE)
    assert text.startswith(
        "## torch 2.7.1 to 2.10.0: no-go (gloo on CPU only)\n\nOn torch 2.10.0, s40 fails: RuntimeError"
    )
    assert text.index("### s40") < text.index("### s0")
    assert "the_script" not in text and "### s39" in text


@pytest.mark.quick
def test_markdown_keeps_text_from_scripts_as_text():
    run, _ = upgrade(("passed", "reproduced"), message=HOSTILE)
    for each in run.cells:
        each.scenario = HOSTILE
    run.scenarios = {HOSTILE: ScenarioInfo(title=f"# {HOSTILE}", source="javascript:x()", selector=["s"])}
    text = markdown.render(run, qualify(Side(run, "2.7.1"), Side(run, "2.10.0")), NOWHERE)
    prose = "".join(text.split("\n```")[::2])
    assert not any(active in prose for active in ("<img", "a|b", " `c`", "[d](e)", "@someone", "<javascript"))
    assert not any(control in text for control in "\x1b\x00\ufffe")


def commands(about, **keys):
    run = run_of(
        cell("reproduced", **keys),
        scenarios={"bug": ScenarioInfo(title="bug", **{"code": ""} | about)},
        torches=[TorchInfo(label="2.7.1", entry="2.7.1", env={"A": "torch", "B": "torch"})],
        backends={"mine": BackendInfo(backend="nccl", device="cuda", env={"B": "backend"})},
    )
    return standalone_commands(run, run.cells[0])


@pytest.mark.quick
def test_standalone_command_merges_variables_and_fills_placeholders():
    about = {"args": ["--op={op}", "{world_size}"], "env": {"C": "{device} 0"}, "packages": ["x>=1"]}
    assert commands(about, backend="mine", params={"op": "sum"}).splitlines() == [
        "pip install torch==2.7.1 numpy 'x>=1'",
        "MATRIX_BACKEND=nccl MATRIX_DEVICE=cuda A=torch B=backend C='cuda 0' "
        "torchrun --nproc_per_node=2 repro.py --op=sum 2",
    ]


@pytest.mark.parametrize(
    ("about", "keys", "wanted"),
    [
        ({"launch": "self", "args": ["{master_port}"]}, {}, "A=torch B=torch python repro.py 29500"),
        ({}, {"torch": "1.5.0"}, "python -m torch.distributed.launch --use_env --nproc_per_node=2"),
        ({}, {"torch": "2.1.2.post104"}, "pip install torch==2.1.2 'numpy<2'"),
        ({}, {"torch": "2.9.0.dev20250801"}, "# Needs torch 2.9.0.dev20250801"),
        ({}, {"world_size": 4, "nodes": 2}, '--master_addr="$MASTER_ADDR" --nproc_per_node=2'),
        ({"code": "os.environ['MATRIX_TMPDIR']"}, {}, 'MATRIX_TMPDIR="$(mktemp -d)"'),
    ],
)
@pytest.mark.quick
def test_standalone_command_fits_the_cell(about, keys, wanted):
    assert wanted in commands(about, **keys)


@pytest.mark.quick
def test_markdown_has_the_modules_and_pip_flags_that_a_script_needs(tmp_path):
    files = {
        "first.py": "import second",
        "second.py": "open('data.txt'), os.environ['MATRIX_TMPDIR']",
        "data.txt": "private rows",
        "unused.py": "never_imported()",
    }
    packages = ["plain", {"spec": "old==1", "no_deps": True, "build_isolation": False}]
    folder = write_scenario(tmp_path, "bug", "import first", files=files, requires={"packages": packages})
    (scenario,) = discovery.select([str(folder)])
    run = run_of(cell("reproduced"), scenarios={"bug": describe_scenario(scenario)})
    assert standalone_commands(run, run.cells[0]).splitlines()[:3] == [
        "pip install torch==2.7.1 numpy plain",
        "pip install --no-deps --no-build-isolation old==1",
        "# Beside repro.py: first.py, second.py, data.txt",
    ]
    text = markdown.render(run, None, NOWHERE)
    assert files["second.py"] in text and 'MATRIX_TMPDIR="$(mktemp -d)"' in text
    assert "never_imported" not in text and "private rows" not in run.model_dump_json()


def test_standalone_command_gives_each_rank_its_own_values(tmp_path):
    (tmp_path / "repro.py").write_text("import os, sys; print(sys.argv[1:], os.environ['OWN'])")
    (tmp_path / "torchrun").write_text('#!/bin/sh\nshift 2\nRANK=3 LOCAL_RANK=1 exec "$@"\n')
    (tmp_path / "torchrun").chmod(0o755)
    line = commands({"args": ["it's $HOME {rank}", ""], "env": {"OWN": "gpu{local_rank}"}}).splitlines()[-1]
    path = os.pathsep.join([str(tmp_path), os.path.dirname(sys.executable), os.defpath])
    printed = subprocess.check_output(line, shell=True, cwd=tmp_path, env={"PATH": path}, text=True)
    assert printed == """["it's $HOME 3", ''] gpu1\n"""


@pytest.mark.quick
def test_a_log_outside_the_run_folder_is_never_read(tmp_path):
    folder, outside = tmp_path / "run", tmp_path / "outside"
    folder.mkdir()
    outside.write_text("private")
    (folder / "link").symlink_to(outside)
    (folder / "loop").symlink_to("loop")
    os.mkfifo(folder / "pipe")
    for name in ("../outside", str(outside), "link", "loop", "pipe", "missing", ".", "a\x00b"):
        assert read_log(folder, name, 100) is None


@pytest.mark.quick
def test_long_text_keeps_its_start_and_its_end(tmp_path):
    text = f"start{'x' * 10_000}end"
    (tmp_path / "log").write_text(text)
    for short in (read_log(tmp_path, "log", 100), excerpt(text, 100)):
        assert short.startswith("start") and short.endswith("end") and "9,908" in short and len(short) < 150


def validate(name, text):
    schema = json.loads((support.REPOSITORY / f"docs/schema/{name}.schema.json").read_text())
    jsonschema.validate(json.loads(text), schema)


@pytest.mark.quick
def test_published_schemas_are_current():
    files = runpy.run_path(str(support.REPOSITORY / "scripts/schemas.py"))["schema_files"]()
    for path, text in files.items():
        assert json.loads(path.read_text()) == json.loads(text), "run `python scripts/schemas.py`"


@pytest.mark.quick
def test_decisions_fit_their_schemas():
    validate("qualification", upgrade(("passed", "reproduced"))[1].model_dump_json())
    boundary = Boundary(backend="gloo", world_size=2, before="1", after="2", from_="passed", to="reproduced")
    found = Bisection(scenario="bug", boundaries=[boundary], tried=["1", "2"], not_tried=[], answered=True)
    validate("bisect", found.model_dump_json())
    with pytest.raises(jsonschema.ValidationError):
        validate("bisect", found.model_dump_json().replace("passed", "fine"))


def test_a_real_run_fits_the_schema_and_reports_after_a_move(tmp_path):
    code = "print('hello from', rank, flush=True); dist.barrier(); assert rank == 0, 'wrong \\x1b[0m<b>'"
    scenario = support.write_scenario(tmp_path, "real", code, error={"message": "wrong"})
    moved = support.run(tmp_path / "run", scenario).folder.rename(tmp_path / "moved")
    validate("results", (moved / "results.json").read_text())
    wanted = {"markdown": "torchrun", "csv": "reproduced", "junit": "<testcase", "html": "hello from 1"}
    for form, text in wanted.items():
        printed = support.matrix("report", moved, "--format", form)
        assert printed.returncode == 0, printed.stderr
        assert text in printed.stdout and "\x1b" not in printed.stdout
