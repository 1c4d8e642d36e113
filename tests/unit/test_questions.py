"""A question is one module, an option is one declaration, and one rule says when a cell runs again."""

import json
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
from builders import cell, run_of
from support import REPOSITORY

from matrix.core.observation import Raised
from matrix.core.verdicts import Verdict
from matrix.store.results import Attempt, Cause, CellResult, ScenarioInfo, WorkDone
from matrix.upgrade.decision import assess
from matrix.upgrade.evidence import Manner, request
from matrix.upgrade.sides import Side
from matrix.workflows.evidence import gather

pytestmark = pytest.mark.quick

NEW_QUESTION = """
from matrix.upgrade.question import NotCovered, Question, of_a_number

def answer(comparison):
    yield NotCovered("colour")
    for pair in comparison.pairs:
        yield of_a_number(pair, "nodes", "no-go", f"it took {pair.new.nodes} nodes")

QUESTION = Question("spread", "Cells that spread", answer)
"""
NEW_OPTION = '    patience: int = _setting("N", "How long to put up with it.", default=3)\n'


@pytest.fixture
def copy(tmp_path):
    """Returns a function that runs the command of a copy of the package, which is in the working folder."""
    shutil.copytree(REPOSITORY / "matrix", tmp_path / "matrix")
    (tmp_path / "scenarios").symlink_to(REPOSITORY / "scenarios")

    def command(*arguments):
        words = [sys.executable, "-m", "matrix", *arguments]
        return subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)

    return command


def insert(path, before, line):
    text = path.read_text()
    assert text.count(before) == 1
    path.write_text(text.replace(before, line + before))


def test_a_new_question_is_one_module_and_one_line(copy, tmp_path):
    (tmp_path / "matrix/upgrade/questions/spread.py").write_text(NEW_QUESTION)
    insert(tmp_path / "matrix/upgrade/questions/__init__.py", '    "work",', '    "spread",\n')
    (tmp_path / "results.json").write_text(
        run_of(cell("passed"), cell("passed", torch="2.8.0")).model_dump_json()
    )
    (tmp_path / "waivers.yaml").write_text("{scenario: bug, metric: nodes, reason: Meant.}")
    compare = ["compare", ".", ".", "--from", "2.7.1", "--to", "2.8.0"]
    decided = copy(*compare, "--out", "decided")
    assert decided.returncode == 1 and "colour" in decided.stdout, decided.stderr
    assert re.search(r"Cells that spread \(1\)\n.*\n +it took 1 nodes", decided.stdout)
    assert "Cells that spread" in copy("report", "decided", "--format", "html").stdout
    (change,) = json.loads((tmp_path / "decided/qualification.json").read_text())["changes"]
    assert change["question"] == "spread"
    assert copy(*compare, "--waivers", "waivers.yaml").returncode == 0


def test_a_new_option_is_one_declaration(copy, tmp_path):
    insert(tmp_path / "matrix/spec/options.py", "    isolate: bool", NEW_OPTION)
    assert re.search(r"How cells run:\n(.+\n)*  --patience N .*default: 3", copy("qualify", "--help").stdout)
    (tmp_path / "config.yaml").write_text("patience: much")
    assert "config.yaml:1: patience: should be a whole" in copy("plan", "--config", "config.yaml").stderr
    # The scenario rules this torch out, so nothing starts.
    axes = ["--torch", "2.1.2", "--backend", "gloo", "--out", "run"]
    copy("run", "reduce-scatter-override", "--patience", "5", *axes)
    copy("run", "--resume", "--out", "run", "--repeat", "2")
    stored = json.loads((tmp_path / "run/results.json").read_text())["options"]
    assert (stored["patience"], stored["repeat"]) == ("5", "2")
    assert "--patience 5" in copy("report", "run", "--format", "html").stdout


def test_the_architecture_quotes_an_option_and_a_question_that_exist():
    option, question = re.findall(
        r"```python\n(.*?)```", (REPOSITORY / "docs/architecture.md").read_text(), re.S
    )
    assert option in (REPOSITORY / "matrix/spec/options.py").read_text()
    assert (REPOSITORY / "matrix/upgrade/questions/metrics.py").read_text().endswith(question)


def assessed(old, new, **about):
    """Each side is a list of the keys of its attempts."""
    cells = []
    for torch, keys in (("old", old), ("new", new)):
        attempts = [Attempt(**{"verdict": "passed", "seconds": 1, "fresh": True} | each) for each in keys]
        cells.append(cell(attempts[0].verdict, torch=torch, attempts=attempts))
    run = run_of(*cells, scenarios={"bug": ScenarioInfo(title="bug", **about)})
    qualification, requests = assess(Side(run, "old"), Side(run, "new"))
    return qualification, {(each.manner, each.so_far + each.attempts) for each in requests}


def steps(count, **keys):
    return {"work": WorkDone(counts={"optimizer_steps": count}), **keys}


FAILS, LONG = {"verdict": Verdict.OTHER_FAILURE}, {"seconds": 601}
SHARED = {"shared": True, "fresh": False}


def raises(after_steps, *classes):
    chain = [Raised(classes := classes or ("builtins.KeyError",), "gone")]
    cause = Cause(rank=0, kind="exception", exception=classes[0], message="gone", chain=chain)
    return steps(after_steps, cause=cause, **FAILS)


RESET = raises(2, "builtins.ConnectionResetError", "builtins.OSError")


@pytest.mark.parametrize(
    ("old", "new", "wanted"),
    [
        ([{}], [{}], set()),
        ([{}], [FAILS], {(Manner.ANY, 3)}),
        ([{}] * 3, [FAILS] * 3, {(Manner.ANY, 5)}),
        ([{}] * 5, [FAILS] * 5, set()),
        ([steps(8)], [raises(2)], {(Manner.ANY, 2), (Manner.ANY, 3)}),
        ([steps(8)] * 2, [raises(2)] * 3, set()),
        ([steps(8)] * 2, [raises(2), raises(2), raises(5)], {(Manner.ANY, 3)}),
        ([steps(8)] * 2, [raises(2), raises(2), steps(8)], {(Manner.ANY, 3)}),
        ([steps(8)] * 3, [RESET] * 3, {(Manner.ANY, 5)}),
        ([raises(2)] * 2, [raises(2)] * 2, set()),
        ([SHARED], [FAILS | SHARED], {(Manner.OWN_GROUP, 2), (Manner.FRESH, 2), (Manner.ANY, 3)}),
        ([FAILS | SHARED], [SHARED], set()),  # a harmless change in a sweep
        ([LONG], [FAILS], set()),
        ([steps(8, **LONG)], [steps(4)], {(Manner.ANY, 3)}),
        ([steps(8, **LONG)] * 3, [steps(4), steps(8), steps(8)], set()),
        ([steps(8)] * 3, [steps(4), steps(8), steps(8)], {(Manner.ANY, 5)}),
        ([steps(8)] * 10, [steps(4), *[steps(8)] * 9], set()),
    ],
)
def test_a_cell_runs_again_as_the_manual_says(old, new, wanted):
    assert assessed(old, new, project="/job", built_in=old[0].get("shared", False))[1] == wanted


def test_a_decision_says_which_evidence_it_lacks():
    assert "takes over 10 minutes" in " ".join(assessed([LONG], [FAILS], project="/job")[0].warnings)
    assert not assessed([steps(8, **LONG)] * 3, [steps(4)] * 3, project="/job")[0].warnings
    warnings = " ".join(assessed([SHARED], [FAILS | SHARED])[0].warnings)
    assert "2 changed checks ran only beside others" in warnings and "2 changed cells ran forked" in warnings


def test_codes_decide_and_words_do_not_except_in_runs_that_have_no_codes():
    keys = cell("untested").model_dump(exclude={"note_codes", "reason_code"})
    keys |= {"reason": "skipped: no GPU", "notes": ["a process survived SIGKILL: 7 on a", "whatever"]}
    earlier = CellResult(**keys)
    assert (earlier.reason_code, earlier.note_codes) == ("skipped", ("survived", "other"))
    today = CellResult(**keys, reason_code="no-build", note_codes=["mishap", "survived"])
    assert (today.reason_code, today.notes_with("survived")) == ("no-build", ["whatever"])


@pytest.mark.parametrize("can_run", [True, False])
def test_a_request_that_cannot_be_met_is_no_progress(can_run):
    """`bisect` asks again for as long as there is progress."""
    failing = cell("reproduced")

    def add_attempts(requests):
        if can_run:
            failing.attempts += failing.attempts

    state = SimpleNamespace(cells={failing.id: failing})
    runner = SimpleNamespace(add_attempts=add_attempts, folder=SimpleNamespace(state=state))
    assert gather(runner, lambda: [request(failing, 1)] if len(failing.attempts) < 2 else []) is can_run
