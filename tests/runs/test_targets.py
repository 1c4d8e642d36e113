"""qualify with several targets, on real releases."""

import json
import os
import signal
import subprocess
from xml.etree import ElementTree

import pytest
from support import (
    COMMAND,
    NEW_TORCH,
    TORCH,
    environment,
    matrix,
    qualified,
    wait_until,
    write_files,
    write_scenario,
)

import matrix as api

EARLIER, LATER = "2.9.1", "2.10.0"
TRAINING = """
torch.manual_seed(0)
model = torch.nn.Linear(2, 2)
optimizer = torch.optim.SGD(model.parameters(), lr=0.25)
for step in range(3):
    optimizer.zero_grad()
    model(torch.full([2], 2.0 if torch.__version__ >= (2, 10) else 1.0)).square().sum().backward()
    optimizer.step()
"""
HANDING_OVER = """
path = os.path.join(sys.argv[2], "release")
if sys.argv[1] == "write":
    open(path, "w").write(torch.__version__)
else:
    assert not (open(path).read().startswith("2.7") and torch.__version__ >= (2, 13)), "too old to read"
dist.barrier()
"""


def rows(answer):
    return [(each["to"], each["decision"]) for each in answer["targets"]]


def red_cases(folder, *arguments):
    suites = ElementTree.fromstring(matrix("report", folder, "--format", "junit", *arguments).stdout)
    return int(suites.get("failures")) + int(suites.get("errors"))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Go on one release, and another training on two. The fourth target cannot be built."""
    scratch = tmp_path_factory.mktemp("targets")
    (scratch / "empty").mkdir()
    write_files(scratch, {"config.yaml": "torch: [{label: absent, index: ./empty, version: 2.12.0}]"})
    job, sides = write_scenario(scratch, "job", TRAINING), (TORCH, f"{NEW_TORCH},absent,2.9..2.10")
    return qualified(scratch / "run", job, "--config", scratch / "config.yaml", sides=sides, world_size=1)


def test_the_answer_is_that_of_the_newest_go_and_has_a_row_for_each_target(trained):
    finished, answer = trained
    assert (finished.process.returncode, answer["to"], answer["decision"]) == (0, EARLIER, "go")
    assert rows(answer) == [(EARLIER, "go"), (LATER, "no-go"), ("absent", "incomplete"), (NEW_TORCH, "no-go")]
    said = " ".join(finished.process.stdout.split())
    assert f"{EARLIER} go recommended {LATER} no-go job: training." in said
    assert "cannot build torch absent" in said and f"matrix report RUN --to {NEW_TORCH}" in said


def test_the_old_side_is_shared_and_only_the_next_no_go_is_traced(trained):
    finished, _ = trained
    trials = {cell["torch"]: [each["trial"] for each in cell["trials"]] for cell in finished.cells}
    assert [cell["torch"] for cell in finished.cells] == [TORCH, EARLIER, LATER, "absent", NEW_TORCH]
    assert trials[TORCH] and len({*map(str, trials[TORCH])}) == len(trials[TORCH])
    assert [torch for torch, own in trials.items() if any(each["tracing"] for each in own)] == [LATER]
    untraced = api.load(finished.folder, to="2.13").qualification
    assert (untraced.to, untraced.decision, untraced.targets) == (NEW_TORCH, "no-go", [])
    assert f"qualify --to {NEW_TORCH} alone" in untraced.warnings[-1]


def test_every_report_is_about_the_chosen_target_or_the_one_that_is_named(trained, tmp_path):
    finished, answer = trained
    folder = finished.folder
    for form in ("table", "markdown", "html"):
        assert f"Take {EARLIER}, the newest that is go" in matrix("report", folder, "--format", form).stdout
        assert f"to {LATER}" in matrix("report", folder, "--format", form, "--to", "2.10").stdout
    assert NEW_TORCH not in matrix("report", folder, "--format", "csv").stdout
    assert [bool(red_cases(folder, "--to", name)) for name, _ in rows(answer)] == [False, True, True, True]
    assert not red_cases(folder)
    refused = matrix("report", folder, "--to", TORCH)
    assert refused.returncode == 2 and f"it holds {EARLIER}, {LATER}, absent" in refused.stderr

    matrix("compare", folder, folder, "--from", TORCH, "--to", LATER, "--out", tmp_path)
    assert (tmp_path / "qualification.json").read_text() == (
        folder / answer["targets"][1]["file"]
    ).read_text()


def test_checkpoints_and_locks_are_each_targets_own_and_a_resumed_run_can_add_one(tmp_path):
    keys = {
        "handoff": {"write": "write {handoff}", "read": "read {handoff}"},
        "requires": {"requirements": ["requirements.txt"]},
        "files": {"requirements.txt": f"torch=={TORCH}"},
    }
    job = write_scenario(tmp_path, "job", HANDING_OVER, **keys)
    axes = {"backends": ["gloo"], "world_sizes": [1], "address": "local"}
    first = api.qualify(job, to=[LATER, EARLIER], out=tmp_path / "run", **axes)
    assert [(each.to, each.decision) for each in first.targets] == [(EARLIER, "go"), (LATER, "go")]
    ran = api.load(first.folder).cells

    answer = api.qualify(to=f"2.9..2.10,{NEW_TORCH}", resume=True, out=first.folder)
    cells = api.load(answer.folder).cells
    assert (answer.to, answer.changes, len(ran), len(cells)) == (LATER, [], 7, 10)
    assert all(cell.attempts[0] in [each.attempts[0] for each in cells] for cell in ran)
    assert answer.targets[-1].decision == "no-go" and "cannot read what project" in answer.targets[-1].why
    for release in (EARLIER, LATER, NEW_TORCH):
        (lock,) = api.load(answer.folder, to=release).qualification.target_locks
        assert lock == f"target-lock-{release}"
        assert f"torch=={release}" in (answer.folder / lock / "requirements.txt").read_text()
    assert f"--to {NEW_TORCH} --backend" in matrix("report", answer.folder).stdout  # to run the failure again
    assert not red_cases(answer.folder) and red_cases(answer.folder, "--to", NEW_TORCH)


def test_with_no_go_the_answer_is_the_newest_and_a_ctrl_c_keeps_all_and_starts_no_remedy(tmp_path):
    reached, out = tmp_path / "reached", tmp_path / "run"
    waiting = f"if sys.gettrace(): open({str(reached)!r}, 'w').close(); time.sleep(900)"  # when it is traced
    job = write_scenario(tmp_path, "job", TRAINING.replace("optimizer.zero_grad()", waiting))
    words = ["qualify", job, "--from", TORCH, f"--to={LATER},{NEW_TORCH}", "--remedy", "--out", out]
    with subprocess.Popen(
        [*COMMAND, *words, "--backend=gloo", "--world-size=1"],
        env=environment(),
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as driver:
        try:
            wait_until(lambda: reached.exists() or driver.poll() is not None)
            os.killpg(driver.pid, signal.SIGINT)
            said = driver.communicate(timeout=120)[0]
        finally:
            driver.kill()
    answer = json.loads((out / "qualification.json").read_text())
    assert (driver.returncode, answer["to"], answer["remedy_search"]) == (1, NEW_TORCH, None)
    assert rows(answer) == [(LATER, "no-go"), (NEW_TORCH, "no-go")] and "None of them is go" in said
    assert red_cases(out) and red_cases(out, "--to", LATER)


@pytest.mark.slow
def test_a_known_bug_blocks_only_the_targets_that_have_it(tmp_path):
    gather = "import torch.distributed._functional_collectives as funcol\n"
    gather += "funcol.all_gather_tensor(torch.ones(2), 0, dist.group.WORLD) + 0\n"
    named = [write_scenario(tmp_path, "job", gather), "funcol-negative-gather-dim", "leaf-broadcast"]
    sides = EARLIER, f"{LATER},{NEW_TORCH}"
    finished, answer = qualified(tmp_path / "run", *named, "--relevant", "--no-variants", sides=sides)
    assert rows(answer) == [(LATER, "go"), (NEW_TORCH, "no-go")] and named[1] in answer["targets"][1]["why"]
    assert {cell["scenario"] for cell in finished.cells} == {"job", named[1]}
    recorded = api.load(finished.folder / "recording").cells
    assert [cell.torch for cell in recorded if cell.scenario == "job"] == [LATER, NEW_TORCH]
