"""Checkpoints that one real release writes and another reads."""

import json
import signal
import subprocess

import pytest
import yaml
from support import (
    COMMAND,
    NEW_TORCH,
    PRELUDE,
    TORCH,
    environment,
    matrix,
    qualified,
    run,
    wait_until,
    write_scenario,
)

OPENING = f"""{PRELUDE}from pathlib import Path
is_new = torch.__version__.startswith('{NEW_TORCH}')
writes, file = sys.argv[1] == "write", Path(sys.argv[2], "deep", f"rank{{rank}}")
if writes:
    file.parent.mkdir(exist_ok=True)
    file.write_text(str(int(is_new)))
by_new = file.read_text() == "1"
def train(offset=0):
    for step in range(4) if writes else range(4, 8):
        rank or print("step", step, "loss", 1 / (1 + step) + offset * (step > 5))
"""
HANDOFF = {"write": ["write", "{handoff}"], "read": ["read", "{handoff}"]}
JOBS = {
    "sound": "train()",
    "no-way-forward": "assert by_new or not is_new, 'old format'; train()",
    "no-way-back": "assert is_new or not by_new, 'new format'; train()",
    "loads-wrongly": "train(is_new and not by_new)",
    "cannot-write": "assert not (is_new and writes), 'disk on fire'; train()",
    "writes-nothing": "train(); file.unlink()",
}


@pytest.fixture(scope="module")
def handed_over(tmp_path_factory):
    root = tmp_path_factory.mktemp("handoff")
    for name, code in JOBS.items():
        write_scenario(root / "jobs", name, code, prelude=OPENING, handoff=HANDOFF)
    return qualified(root / "run", root / "jobs", "--metric", "loss")


def changes_of(decided, scenario):
    return {
        (each["change"], each["effect"], each["params"]["written_by"], each["metric"])
        for each in decided["changes"]
        if each["scenario"] == scenario
    }


@pytest.mark.slow
def test_each_side_reads_each_sides_checkpoint_and_none_is_left(handed_over):
    finished, decided = handed_over
    cells = [cell for cell in finished.cells if cell["scenario"] == "sound"]
    assert {(c["params"]["written_by"], c["torch"], c["verdict"]) for c in cells} == {
        (writer, reader, "passed") for writer in (TORCH, NEW_TORCH) for reader in (TORCH, NEW_TORCH)
    }
    assert changes_of(decided, "sound") == set() and not (finished.folder / "handoff").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("no-way-forward", ("regression", "no-go", TORCH, None)),
        ("no-way-back", ("no-rollback", "go", NEW_TORCH, None)),
        ("loads-wrongly", ("regression", "no-go", TORCH, "loss")),
        ("cannot-write", ("regression", "no-go", NEW_TORCH, None)),
    ],
)
def test_each_way_to_lose_a_checkpoint_is_one_change(handed_over, name, change):
    assert changes_of(handed_over[1], name) == {change}


@pytest.mark.slow
def test_a_job_that_saves_nothing_is_not_passed(handed_over):
    assert {effect for _, effect, _, _ in changes_of(handed_over[1], "writes-nothing")} == {"incomplete"}
    assert "wrote nothing into {handoff}" in " ".join(handed_over[0].process.stdout.split())


@pytest.mark.slow
def test_going_back_gates_only_when_it_is_required(handed_over, tmp_path):
    sides = [handed_over[0].folder] * 2 + ["--from", TORCH, "--to", NEW_TORCH]
    matrix("compare", *sides, "--require-rollback", "--out", tmp_path)
    decided = json.loads((tmp_path / "qualification.json").read_text())
    assert changes_of(decided, "no-way-back") == {("no-rollback", "no-go", NEW_TORCH, None)}


@pytest.mark.slow
def test_the_grid_tells_loading_from_resuming_well(handed_over):
    lines = [line.split() for line in matrix("report", handed_over[0].folder).stdout.splitlines()]
    assert [TORCH, "loads", "differs"] in lines and "No way back" in handed_over[0].process.stdout


def test_a_stopped_run_resumes_with_the_checkpoint_that_it_has(tmp_path):
    code = f"""
        Path({str(tmp_path)!r}, f"{{sys.argv[1]}}-{{os.getpid()}}").touch()
        while not writes and not os.path.exists({str(tmp_path / "go on")!r}):
            time.sleep(0.1)
    """
    folder = write_scenario(tmp_path / "jobs", "waits", code, prelude=OPENING, handoff=HANDOFF, timeout=300)
    words = [
        "run",
        folder,
        "--torch",
        TORCH,
        "--backend",
        "gloo",
        "--world-size",
        "1",
        "--out",
        tmp_path / "run",
    ]
    with subprocess.Popen([*COMMAND, *map(str, words)], env=environment()) as process:
        wait_until(lambda: list(tmp_path.glob("read-*")))
        process.send_signal(signal.SIGINT)
    (tmp_path / "go on").touch()
    resumed = matrix("run", "--resume", "--out", tmp_path / "run")
    assert resumed.returncode == 0, resumed.stdout + resumed.stderr
    assert [len(list(tmp_path.glob(f"{half}-*"))) for half in ("write", "read")] == [1, 2]
    assert not (tmp_path / "run" / "handoff").exists()


def test_bisect_follows_the_oldest_releases_checkpoint(tmp_path):
    folder = write_scenario(tmp_path, "job", JOBS["no-way-forward"], prelude=OPENING, handoff=HANDOFF)
    finished = run(
        tmp_path / "run", folder, command="bisect", torch=f"{TORCH},{NEW_TORCH}", ray=False, world_size=1
    )
    (boundary,) = json.loads((finished.folder / "bisect.json").read_text())["boundaries"]
    assert (boundary["params"], boundary["after"]) == ({"written_by": TORCH}, NEW_TORCH)


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    return run(tmp_path_factory.mktemp("sweep") / "run", "sweep-checkpoints", torch=f"{TORCH},{NEW_TORCH}")


@pytest.mark.slow
def test_the_sweep_finds_the_checkpoints_that_do_not_carry_over(swept):
    failing = {
        (c["params"]["kind"], c["params"]["written_by"]) for c in swept.cells if c["verdict"] != "passed"
    }
    dtensors = {(kind, writer) for kind in ("save-fsdp2", "save-tp") for writer in (TORCH, NEW_TORCH)}
    assert failing == dtensors | {("dcp-ddp-scheduler", TORCH)}
    assert swept.process.returncode == 0 and "_is_initial" in swept.process.stdout
    assert len({cell[key]["python"][:4] for cell in swept.cells for key in ("build", "writer_build")}) == 1


@pytest.mark.slow
def test_the_sweep_reads_at_another_world_size(swept):
    sizes = {
        (len(cell["attempts"][0]["writing"]["ranks"]), len(cell["attempts"][0]["ranks"]))
        for cell in swept.cells
    }
    assert sizes == {(2, 2), (2, 1), (1, 2)}


@pytest.mark.slow
def test_the_claims_that_a_run_prints_name_the_writer(swept):
    printed = matrix("report", swept.folder, "--format", "affects").stdout.split("\n\n")[0]
    claim = {"torch": [NEW_TORCH], "backends": ["gloo"], "world_size": [2], "written_by": TORCH}
    assert claim | {"params": {"kind": "dcp-ddp-scheduler"}} in yaml.safe_load(printed)["affects"]
