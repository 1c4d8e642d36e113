"""qualify --relevant on real releases: what is recorded, what it reaches, and what then gates."""

import json
import subprocess
import sys

import pytest
from benchmark import reach as benchmark
from support import (
    EPILOGUE,
    NEW_TORCH,
    PRELUDE,
    REPOSITORY,
    environment,
    matrix,
    qualified,
    write_files,
    write_scenario,
)

from matrix.reports.terminal import SCREEN_LINES
from matrix.store.folder import load_run
from matrix.upgrade.reach import stored_marks

SIDES = ("2.10.0", NEW_TORCH)
MEANT_FOR = benchmark.meant_for()
ENTRIES = ["funcol-negative-gather-dim", "ddp-model-round-trip", "ddp-static-graph-no-sync", "leaf-broadcast"]
PLAIN_DDP = "ddp-bfloat16-model"
DDP = "torch.nn.parallel.DistributedDataParallel(torch.nn.PReLU())(torch.ones(2)).sum().backward()\n"
CHILD = "import torch.distributed"
GATHER = """\
import torch.distributed as dist
import torch.distributed._functional_collectives as funcol


def everywhere(tensor):
    return funcol.all_gather_tensor(tensor, 0, dist.group.WORLD) + 0
"""


@pytest.fixture(scope="module")
def reached(tmp_path_factory):
    entries = {entry for names in MEANT_FOR.values() for entry in names}
    scratch = tmp_path_factory.mktemp("reach")
    arguments = [*benchmark.ONE_ENTRY, "--relevant"]
    found, folder, _ = benchmark.qualify_jobs(
        scratch, "all", list(MEANT_FOR), NEW_TORCH, NEW_TORCH, *arguments
    )
    assert found.reach, found.warnings
    return {job: names & entries for job, names in benchmark.entries_reached(folder, list(MEANT_FOR)).items()}


@pytest.mark.slow
@pytest.mark.parametrize("job", MEANT_FOR)
def test_a_job_reaches_the_entries_whose_feature_it_uses_and_an_ordinary_one_none(reached, job):
    assert reached[job] >= set(MEANT_FOR[job]) and bool(reached[job]) == bool(MEANT_FOR[job])


def test_a_plain_job_gets_go_and_is_told_what_it_is_exposed_to(tmp_path):
    code = DDP + f"open({str(tmp_path / 'traced')!r}, 'a').write(str(int(sys.gettrace() is not None)))"
    job = write_scenario(tmp_path, "job", code)
    finished, decided = qualified(tmp_path / "run", job, *ENTRIES, PLAIN_DDP, "--relevant", sides=SIDES)
    assert (finished.process.returncode, decided["decision"]) == (0, "go")
    (exposure,) = decided["exposure"]
    assert (exposure["scenario"], exposure["calls"]) == (ENTRIES[1], ["DistributedDataParallel"])
    assert exposure["at"] == f"repro.py:{len(PRELUDE.splitlines()) + 1}"
    assert sorted(decided["reach"]["not_reached"]) == [ENTRIES[2], ENTRIES[0]]
    assert {cell["scenario"] for cell in finished.cells} == {"job", ENTRIES[1], PLAIN_DDP}
    assert (tmp_path / "traced").read_text() == "110000"  # no attempt that decides anything is recorded
    recorded = load_run(finished.folder / "recording").cells
    assert {cell.scenario for cell in recorded if cell.attempts} == {"job"}
    said = " ".join(finished.process.stdout.split())
    assert "Your job passes on the target. Of the 3 known faults in the target, 1 is in code that" in said
    assert "reach covers only" in said and finished.process.stdout.count("\n") <= SCREEN_LINES + 2

    stored = [finished.folder, finished.folder, "--from", SIDES[0], "--to", SIDES[1]]
    assert matrix("compare", *stored, "--out", tmp_path / "compared").returncode == 0
    assert json.loads((tmp_path / "compared" / "qualification.json").read_text()) == decided

    again = matrix("qualify", "--resume", "--out", finished.folder)
    assert again.returncode == 0 and (tmp_path / "traced").read_text() == "110000"
    assert json.loads((finished.folder / "qualification.json").read_text()) == decided


@pytest.mark.slow
def test_a_regression_that_a_passing_job_reaches_blocks_with_its_own_line(tmp_path):
    train = PRELUDE + "from parts.gather import everywhere\neverywhere(torch.ones(2))\n" + EPILOGUE
    project = write_files(tmp_path / "project", {"train.py": train, "parts/gather.py": GATHER})
    job = ["--command", "torchrun train.py", "--project", project]
    finished, decided = qualified(tmp_path / "run", *job, *ENTRIES, "--relevant", sides=SIDES)
    (change,) = (each for each in decided["changes"] if each["effect"] != "go")
    assert (finished.process.returncode, change["scenario"], change["reached"]) == (1, ENTRIES[0], True)
    assert change["at"] == "parts/gather.py:6" and "all_gather_tensor" in change["calls"]
    assert "Your job passes" in finished.process.stdout and "parts/gather.py:6" in finished.process.stdout


@pytest.mark.slow
def test_a_sweep_gates_only_on_the_operators_that_the_job_uses(tmp_path):
    code = """
        from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh
        rows = distribute_tensor(torch.rand(4, 2), init_device_mesh("cpu", (world_size,)), [Shard(0)])
        torch.nn.functional.mse_loss(rows, rows)
        rows.view(-1)  # as under tensor parallelism. The target refuses some views of uneven shards
    """
    job = write_scenario(tmp_path, "job", code)
    finished, decided = qualified(tmp_path / "run", job, "sweep-operators", "--relevant", sides=SIDES)
    blocking = {(each["params"]["op"], each["at"]) for each in decided["changes"] if each["effect"] != "go"}
    assert blocking == {("nn.functional.mse_loss", f"repro.py:{len(PRELUDE.splitlines()) + 4}")}
    assert "sweep-operators: nn.functional.huber_loss" in decided["reach"]["not_reached"]
    assert len({cell["params"].get("op") for cell in finished.cells}) < 40  # of more than 600


@pytest.mark.slow
@pytest.mark.parametrize(
    "code, why",
    [
        ("sys.settrace(None)", "a trace function of its own"),
        ("assert sys.gettrace() is None", "did not run to its end"),
        (f"import subprocess\nsubprocess.run([sys.executable, '-c', {CHILD!r}], env={{}})", "not recorded"),
        (f"os.system(f'{{sys.executable}} -I -c \"{CHILD}\"')", "not recorded"),
    ],
)
def test_nothing_is_excused_if_a_job_cannot_be_recorded(tmp_path, code, why):
    job = write_scenario(tmp_path, "job", code)
    finished, decided = qualified(
        tmp_path / "run", job, ENTRIES[0], "--relevant", sides=SIDES, ray=False, world_size=1
    )
    assert (finished.process.returncode, decided["reach"]) == (1, None)
    assert why in decided["warnings"][0] and "nothing is excused" in decided["warnings"][0]
    assert [(each["scenario"], each["reached"]) for each in decided["changes"]] == [(ENTRIES[0], None)]


@pytest.mark.slow
@pytest.mark.parametrize("saved, decision", [("local", "go"), ("sharded", "no-go")])
def test_a_checkpoint_that_breaks_blocks_only_a_job_that_saves_in_that_way(tmp_path, saved, decision):
    code = f"""
        from torch.distributed.fsdp import fully_shard
        sharded = fully_shard(torch.nn.Linear(2, 2)).state_dict()
        local = {{name: each.full_tensor() for name, each in sharded.items()}}
        torch.save({{"model": {saved}}}, f"{{rank}}.pt")
    """
    job = write_scenario(tmp_path, "job", code)
    _, decided = qualified(
        tmp_path / "run", job, "sweep-checkpoints", "--no-variants", "--relevant", sides=SIDES, ray=False
    )
    assert decided["decision"] == decision


@pytest.mark.slow
def test_a_suite_reaches_a_bug_from_its_test_and_a_skipped_test_is_no_gap(tmp_path):
    tests = """
        import pytest, torch
        from gather import everywhere

        def test_gathers():
            torch.distributed.init_process_group("gloo")
            everywhere(torch.ones(2))

        def test_later():
            pytest.skip("not yet")
    """
    project = write_files(tmp_path / "project", {"test_it.py": tests, "gather.py": GATHER})
    job = ["--pytest", "test_it.py", "--project", project]
    _, decided = qualified(tmp_path / "run", *job, ENTRIES[0], "--relevant", sides=SIDES, world_size=1)
    assert decided["decision"] == "no-go" and [each["at"] for each in decided["exposure"]] == ["gather.py:6"]


@pytest.mark.slow
def test_what_torch_compile_only_reads_is_recorded_too(tmp_path):
    code = """
        from gather import everywhere
        torch.compile(everywhere, backend="eager", fullgraph=True)(torch.ones(2))
    """
    job = write_scenario(tmp_path, "job", code, files={"gather.py": GATHER})
    _, decided = qualified(
        tmp_path / "run", job, ENTRIES[0], "--relevant", sides=SIDES, ray=False, world_size=1
    )
    assert decided["decision"] == "no-go" and [each["at"] for each in decided["exposure"]] == ["gather.py:6"]


@pytest.mark.slow
def test_the_command_works_out_the_marks_that_are_stored_and_a_run_does_without_them(tmp_path):
    lost, entries = ["ddp-static-graph-no-sync", "dtensor-mse-uneven", ENTRIES[0]], stored_marks.stored()
    file = tmp_path / "marks.json"
    file.write_text(stored_marks.as_text(entries | {name: {"code": "earlier", "marks": {}} for name in lost}))

    def run_with_those_marks(script, *arguments):
        code = f"import pathlib, runpy, {stored_marks.__name__} as marks\n"
        code += f"marks.FILE = pathlib.Path({str(file)!r})\n"
        code += f"runpy.run_path({str(script)!r}, run_name='__main__')"
        command = [sys.executable, "-c", code]
        return subprocess.run([*command, *arguments], env=environment(), capture_output=True, text=True)

    job, out = write_scenario(tmp_path, "job", DDP), tmp_path / "run"
    words = [
        "qualify",
        job,
        *ENTRIES[:2],
        "--no-variants",
        "--relevant",
        "--from",
        SIDES[0],
        "--to",
        SIDES[1],
    ]
    words += ["--backend", "gloo", "--world-size", "2", "--address", "local", "--out", out]
    qualify = run_with_those_marks(REPOSITORY / "matrix" / "__main__.py", *words)
    assert qualify.returncode == 0, qualify.stderr
    assert {cell.scenario for cell in load_run(out / "recording").cells if cell.attempts} == {
        "job",
        ENTRIES[0],
    }
    assert json.loads((out / "qualification.json").read_text())["reach"]["not_reached"] == [ENTRIES[0]]

    command = run_with_those_marks(REPOSITORY / "scripts" / "marks.py")
    assert command.returncode == 0, command.stderr
    assert file.read_text() == stored_marks.FILE.read_text()


@pytest.mark.quick
@pytest.mark.parametrize("chosen", [[], ["leaf-all-gather"]])
def test_it_needs_a_job(tmp_path, chosen):
    refused = matrix("qualify", *chosen, "--relevant", "--from", SIDES[0], "--to", SIDES[1], cwd=tmp_path)
    assert refused.returncode == 2 and "needs a job of your own" in refused.stderr
