"""Our side of a GPU cell: the probe, shared cards, start-up and stuck processes. The GPUs are logical."""

import contextlib
import ctypes
import json
import os
import subprocess

import pytest
from doubles import ON_CUDA, SUM, config, gpus
from machines import built_torch
from support import COMMAND, Finished, environment, matrix, run, wait_until, write_scenario

PTRACE_SEIZE, ALL_CHILDREN = 0x4206, 0x40000000


def run_double(folder, *arguments, count=2, backend="double", world_size=2, **variables):
    options = {"torch": None, "backend": backend, "world_size": world_size, "env": gpus(count)}
    return run(folder / "run", *arguments, *config(folder, **variables), **options)


@pytest.mark.slow
def test_a_real_cuda_wheel_with_no_driver_is_untested_and_its_log_is_kept(tmp_path):
    options = {"torch": "1.5.0", "backend": "gloo,nccl,gloo-cuda", "env": gpus(2) | {"PATH": os.defpath}}
    finished = run(tmp_path / "run", "leaf-broadcast", "--no-variants", **options)
    on_cpu, *on_gpu = finished.cells
    if on_gpu[0]["attempts"] or "no CUDA build" in on_gpu[0]["reason"]:
        pytest.skip("this machine has a real GPU")
    assert (on_cpu["verdict"], on_cpu["build"]["cuda"]) == ("passed", "10.2")
    for cell in on_gpu:
        assert cell["verdict"] == "untested" and "Found no NVIDIA driver" in cell["reason"]
        log = cell["reason"].partition("(see ")[2].split()[0]
        assert "torch.cuda.init()" in (finished.folder / log / "attempt1-rank0.log").read_text()


RESETS = """
torch.cuda.peak_of_the_double = 900 + rank
(torch.cuda.reset_max_memory_allocated if rank else torch.cuda.reset_peak_memory_stats)(0)
assert torch.cuda.max_memory_allocated(0) == 0
torch.cuda.peak_of_the_double = 100
"""


def test_the_probe_runs_between_the_cells_ranks_and_is_recorded_as_is_a_peak_that_was_reset(tmp_path):
    scenario = write_scenario(tmp_path, "sum", SUM + RESETS, ON_CUDA, env={"DOUBLE_ALLOCATOR": "1"})
    cell = (finished := run_double(tmp_path, scenario)).cell("sum")
    assert [rank["peak_gpu_memory"] for rank in cell["attempts"][0]["ranks"]] == [900, 901]
    assert (cell["verdict"], cell["build"]["gpu"]) == ("passed", "a double")
    logs = sorted((finished.folder / cell["build"]["probe_log"]).parent.iterdir())
    assert [log.name for log in logs] == ["attempt1-rank0.log", "attempt1-rank1.log"]
    assert sorted(rank["gpus"] for rank in cell["attempts"][0]["ranks"]) == [["0"], ["1"]]


@pytest.mark.slow
def test_a_fault_between_gpus_is_the_boxs_and_leaves_an_upgrade_undecided(tmp_path):
    scenario = write_scenario(tmp_path, "sum", SUM, ON_CUDA)
    arguments = [scenario, "--from", "double", "--to", "double", *config(tmp_path, DOUBLE_SMALL_SHM="1")]
    options = {"command": "qualify", "torch": None, "backend": "double", "world_size": "1,2", "env": gpus(2)}
    finished = run(tmp_path / "run", *arguments, **options)
    assert finished.process.returncode == 3
    assert finished.cell("sum", torch="double", world_size=1)["verdict"] == "passed"
    cell = finished.cell("sum", torch="double", world_size=2)
    assert (cell["verdict"], cell["optional"], cell["attempts"]) == ("untested", False, [])
    for words in ("between 2 ranks", "Last error: Error while creating shared memory", "--shm-size"):
        assert words in cell["reason"]


@pytest.mark.slow
def test_shared_memory_that_runs_out_after_the_probe_is_not_torchs_fault(tmp_path):
    scenario = write_scenario(tmp_path, "sum", SUM, ON_CUDA, env={"DOUBLE_SMALL_SHM": "1"})
    (cell,) = run_double(tmp_path, scenario).cells
    assert cell["verdict"] == "untested" and "/dev/shm is too small" in cell["reason"]


@pytest.mark.slow
def test_ranks_that_never_ran_are_not_said_to_have_shared_a_gpu(tmp_path):
    options = {"backend": "gloo-cuda", "torch": built_torch().python, "env": gpus(1)}
    cell = run(tmp_path / "run", write_scenario(tmp_path, "sum", SUM, ON_CUDA), **options).cells[0]
    assert (cell["verdict"], cell["notes"]) == ("untested", [])


@pytest.mark.slow
def test_one_gpu_is_enough_for_gloo_at_any_world_size(tmp_path):
    write_scenario(tmp_path / "all", "sum", SUM, ON_CUDA)
    write_scenario(tmp_path / "all", "greedy", "torch.cuda.set_device(rank)", ON_CUDA)
    finished = run_double(tmp_path, tmp_path / "all", count=1, world_size=3)
    cell = finished.cell("sum")
    assert cell["verdict"] == "passed" and any("shared a GPU" in note for note in cell["notes"])
    assert [rank["gpus"] for rank in cell["attempts"][0]["ranks"]] == [["0"]] * 3
    assert (
        finished.cell("greedy")["verdict"] == "untested"
        and "too few GPUs" in finished.cell("greedy")["reason"]
    )


@pytest.mark.slow
def test_a_commands_ranks_share_a_gpu_and_one_that_runs_out_of_it_leaves_the_upgrade_undecided(tmp_path):
    hungry = "if world_size > 1: raise torch.OutOfMemoryError('CUDA out of memory')"
    for name, code in {"fits": SUM, "hungry": hungry}.items():
        command = "torchrun --nproc-per-node {world_size} repro.py"
        write_scenario(tmp_path / "all", name, code, ON_CUDA, project=".", command=command)
    arguments = [tmp_path / "all", "--from", "double", "--to", "double", *config(tmp_path)]
    options = {"command": "qualify", "torch": None, "backend": "double", "env": gpus(1)}
    finished = run(tmp_path / "run", *arguments, **options)
    fits, hungry = (finished.cell(name, torch="double") for name in ("fits", "hungry"))
    assert fits["verdict"] == "passed" and "node-per-rank" in fits["attempts"][0]["patches"]
    assert [(rank["rank"], rank["gpus"]) for rank in fits["attempts"][0]["ranks"]] == [(0, ["0"]), (1, ["0"])]
    assert (hungry["verdict"], hungry["reason_code"], hungry["optional"]) == ("untested", "shared-gpu", False)
    assert finished.process.returncode == 3


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["nccl", "nccl-shared"])
def test_no_double_yields_a_verdict_on_nccl(tmp_path, backend):
    scenario = write_scenario(tmp_path, "sum", SUM, ON_CUDA)
    (cell,) = run_double(tmp_path, scenario, backend=backend, DOUBLE_POSES_AS_NCCL="1").cells
    assert (cell["verdict"], cell["attempts"]) == ("untested", []) and "NCCL logged nothing" in cell["reason"]
    (tmp_path / "renamed.yaml").write_text(f"backends: [{{name: {backend}, backend: gloo, gpus: true}}]")
    refused = matrix("plan", "--config", tmp_path / "renamed.yaml")
    assert refused.returncode == 2 and "always means nccl" in refused.stderr


@pytest.mark.slow
def test_a_first_call_of_55_seconds_is_start_up_and_a_later_wait_is_a_hang(tmp_path):
    write_scenario(tmp_path / "all", "slow", SUM, ON_CUDA, timeout=5, env={"DOUBLE_FIRST_CALL": "55"})
    stuck = "for _ in range(2): dist.barrier()\ntime.sleep(9999) if rank else dist.barrier()"
    write_scenario(tmp_path / "all", "stuck", stuck, ON_CUDA, timeout=5)
    # With a day for start-up, the run ends only if the hang is not taken for that.
    finished = run_double(tmp_path, tmp_path / "all", "--startup-timeout", 86400, count=4)
    slow = finished.cell("slow")
    assert slow["verdict"] == "passed" and slow["attempts"][0]["seconds"] > 55
    assert finished.cell("stuck")["cause"]["kind"] == "hang"


@pytest.mark.slow
def test_start_up_has_a_limit_of_its_own(tmp_path):
    scenario = write_scenario(tmp_path, "never", SUM, ON_CUDA, timeout=2, env={"DOUBLE_FIRST_CALL": "9999"})
    (cell,) = run_double(tmp_path, scenario, "--startup-timeout", 6, world_size=1).cells
    assert cell["cause"]["kind"] == "hang" and cell["attempts"][0]["seconds"] > 8


@pytest.mark.slow
@pytest.mark.parametrize(
    "who", ["os.getpid()", "subprocess.Popen(['sleep', '999']).pid"], ids=["rank", "child"]
)
def test_a_process_that_survives_sigkill_costs_its_gpu_and_not_the_run(tmp_path, who):
    """While a tracer ignores its end, a killed process stays, as one that is stuck in a driver does."""
    code = f"""\
        import subprocess
        if not os.path.exists({str(tmp_path / "pid")!r}):
            os.symlink(str({who}), {str(tmp_path / "pid")!r})
            while not os.path.exists({str(tmp_path / "traced")!r}):
                time.sleep(0.1)
            raise RuntimeError("the bug")
        """
    write_scenario(tmp_path / "all", "stuck", code, error="the bug", requires={"world_size": 2}, timeout=300)
    folder = write_scenario(tmp_path / "all", "later", "", requires={"world_size": "1, 2"})
    axes = ["--backend", "pinned", "--world-size", "1,2", "--out", tmp_path / "run"]
    command = [*COMMAND, "run", folder.with_name("stuck"), folder, *config(tmp_path), *axes]
    with subprocess.Popen(command, env=environment(**gpus(2)), stderr=subprocess.PIPE, text=True) as driver:
        wait_until((tmp_path / "pid").is_symlink)
        pid = int(os.readlink(tmp_path / "pid"))
        try:
            traced = ctypes.CDLL(None).ptrace(PTRACE_SEIZE, pid, None, None) == 0
            (tmp_path / "traced").touch()
            said = driver.communicate(timeout=600)[1]
        finally:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, ALL_CHILDREN | os.WNOHANG)
    if not traced:
        pytest.skip("this user may not trace processes")
    finished = Finished(driver, tmp_path / "run")
    stuck = finished.cell("stuck", world_size=2)
    assert stuck["verdict"] == "reproduced" and f"survived SIGKILL: {pid}" in stuck["notes"][0] in said
    lost = stuck["notes"][0].partition("its GPU ")[2].split()[0]
    alone, pair = (finished.cell("later", world_size=size) for size in (1, 2))
    assert alone["verdict"] == "passed" and alone["attempts"][0]["ranks"][0]["gpus"] != [lost]
    assert pair["verdict"] == "infra-error" and "a GPU was taken out of the run" in pair["reason"]


# printenv reads the variable as CUDA does, from the C library.
PICKS_ITS_GPUS = """
import json, os, subprocess, sys
NAME = "CUDA_VISIBLE_DEVICES"
def seen():
    return subprocess.check_output(["printenv", NAME], text=True).strip()
def by_a_child(value):
    code = f"import os; os.system('printenv {NAME}')"
    variables = {**os.environ, NAME: value}
    return subprocess.check_output([sys.executable, "-c", code], env=variables, text=True).strip()
found = {"given": seen(), "child": by_a_child("6,7")}
os.environ[NAME] = "8"
found.update(set=seen(), read_back=os.environ[NAME])
del os.environ[NAME]
print(json.dumps({**found, "dropped": seen()}))
"""


@pytest.mark.slow
def test_a_job_that_picks_its_own_gpus_gets_the_cells(tmp_path):
    scenario = write_scenario(tmp_path, "picks", PICKS_ITS_GPUS, prelude="", needs_group=False)
    options = {"backend": "gloo,pinned", "env": gpus(2) | {"CUDA_VISIBLE_DEVICES": "2,3"}}
    finished = run(tmp_path / "run", scenario, *config(tmp_path), **options)
    on_cpu, on_gpus = (json.loads(finished.log(cell).splitlines()[-1]) for cell in finished.cells)
    assert on_cpu.pop("read_back") == on_gpus.pop("read_back") == "8" and not any(on_cpu.values())
    given = on_gpus["given"]
    assert set(given.split(",")) == {"2", "3"}
    assert on_gpus == {"given": given, "child": given, "set": given[0], "dropped": given}
