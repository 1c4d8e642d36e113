"""The page of a real FSDP2 job whose old side sums its gradients, and that of a real launcher."""

import shlex
import shutil
from pathlib import Path

import pytest
from browsing import browser as browser
from browsing import page as page
from selenium.webdriver import ActionChains, Keys
from support import EPILOGUE, NEW_TORCH, PRELUDE, TORCH, matrix, qualified, run, write_files

from matrix.store.folder import load_run

pytestmark = pytest.mark.slow

JOB = Path(__file__).with_name("fsdp2_job") / "train.py"
FIX, EXPOSED, UNREACHED = "fsdp2-grad-not-averaged", "fsdp2-inplace-on-view-output", "broadcast-column-view"
BLOCKERS = "#changes li[data-effect=no-go]"


def line_of(text):
    return f"train.py:{next(n for n, line in enumerate(JOB.read_text().splitlines(), 1) if text in line)}"


@pytest.fixture(scope="module")
def fsdp2(tmp_path_factory):
    project = tmp_path_factory.mktemp("project")
    shutil.copy(JOB, project)
    numbers = ["--metric", "loss", "--write", "--save {handoff}", "--read", "--resume {handoff}"]
    arguments = ["train.py", FIX, EXPOSED, UNREACHED, *numbers, "--relevant"]
    finished, _ = qualified(tmp_path_factory.mktemp("out") / "run", *arguments, cwd=project, ray=False)
    return project, finished


@pytest.fixture
def shown(page, fsdp2):
    page.show_folder(fsdp2[1].folder)
    return page


def test_the_header_has_one_decision_and_its_cause(shown):
    header = shown.one("#decision").text
    assert "no-go" in shown.one("h1").text and "old side's bug, which is fixed" in shown.one(".why").text
    assert "passes" not in header and "is worse" not in header


def test_one_cause_is_one_blocker_and_checkpoints_are_judged_by_themselves(shown, fsdp2):
    (entry,) = shown.texts(BLOCKERS)
    next_step = shown.one(f"{BLOCKERS} > :last-child").text
    assert "train.py:" in entry and FIX in entry and next_step.startswith("Next: ")
    assert shown.texts(".checkpoints .tile") == ["loads"] * 4
    said = " ".join(fsdp2[1].process.stdout.split())
    assert "No way back" not in shown.one("#changes").text + said
    assert next_step in said and said.count(shown.one(".why").text) == 1


def test_a_blocker_opens_its_own_evidence_marked_as_blocking(shown):
    shown.one(f"{BLOCKERS} .name").click()
    assert shown.one("#panel .tile").text == "≠ blocks"
    evidence = shown.one("#panel .entry").text
    assert "blocks the upgrade" in evidence and shown.one(".why").text in evidence
    assert all(" ".join(text.split()) in evidence for text in shown.texts(f"{BLOCKERS} p"))
    assert "blocking" in shown.one("#map [aria-current]").get_attribute("class")
    assert shown.serious_faults() == []


def test_an_exposure_says_what_to_change_and_leads_to_the_cell_that_tried_it(shown, fsdp2):
    about = load_run(fsdp2[1].folder).scenarios
    (name,) = (name for name in about if name.startswith(EXPOSED) and about[name].role == "workaround")
    entry = shown.one(f"#changes li:has([data-scenario={EXPOSED}])")
    assert about[name].instead in entry.text and "no workaround" not in entry.text
    entry.find_element("css selector", "p button").click()
    assert shown.one("#panel h2").text == name and shown.one("#panel .tile").text == "✓ passed"


def test_a_search_finds_the_known_faults_that_no_job_reaches(shown):
    assert UNREACHED not in shown.rows
    shown.search("broadcast")
    assert shown.rows == [UNREACHED] and shown.texts("#map .tag") == ["not reached"]
    shown.one("#map .untested").click()
    assert "no job uses what it checks" in shown.one("#panel").text


def test_a_search_for_the_users_line_finds_its_exposure(shown):
    shown.search(line_of("fully_shard(model"))
    assert EXPOSED in shown.rows


def test_a_command_that_is_copied_from_the_page_runs_that_cell(shown, fsdp2, tmp_path):
    shown.one(f"{BLOCKERS} .name").click()
    shown.one("[aria-label='Copy: Run it again']").click()
    field = shown.one("#search")
    field.click()
    ActionChains(shown.browser).key_down(Keys.CONTROL).send_keys("v").key_up(Keys.CONTROL).perform()
    program, *words = shlex.split(shown.wait_for(lambda: field.get_attribute("value")))
    again = matrix(*words, "--out", tmp_path / "again", cwd=fsdp2[0], ray=False)
    assert (program, again.returncode) == ("matrix", 0), again.stderr
    (cell,) = load_run(tmp_path / "again").cells
    assert (cell.scenario, cell.torch, cell.verdict.value) == ("train", NEW_TORCH, "passed")


def test_each_rank_of_a_launcher_has_its_own_log_and_no_line_is_lost(page, tmp_path):
    code = 'print(f"Python of {rank}")\nos.write(1, f"native code of {rank}\\n".encode())'
    project = write_files(tmp_path / "project", {"speak.py": PRELUDE + code + EPILOGUE})
    command = ["--command", "echo the shell; torchrun speak.py"]
    page.show_folder(run(tmp_path / "run", *command, torch=TORCH, cwd=project, ray=False).folder)
    page.one("#map .tile").click()
    assert page.texts(".rank pre.log") == ["Python of 0", "Python of 1"]
    page.one(".launcher summary").click()
    whole = page.one(".launcher pre").text
    assert all(text in whole for text in ("the shell", "Python of 1", "native code of 0", "native code of 1"))
