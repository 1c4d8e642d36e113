"""Scripts as people post them: for GPUs, with ranks of their own, with a fake group, or spoilt by pasting."""

import json

import pytest
from support import (
    NEW_TORCH,
    OLD_TORCH,
    REPOSITORY,
    TORCH,
    matrix,
    qualified,
    run,
    write_files,
    write_scenario,
)

POSTED = REPOSITORY / "tests" / "cases" / "posted"
NO_STRATEGY, NO_AVERAGE = "does not have a sharding strategy", "Cannot use ReduceOp.AVG with Gloo"


def posted(tmp_path, name, torch, error, *more, backend="gloo,stand-in", world_size=1, ray=False):
    arguments = [POSTED / f"{name}.py", "--error", error, *more]
    axes = {"torch": torch, "backend": backend, "world_size": world_size}
    finished = run(tmp_path / "run", *arguments, **axes, cwd=tmp_path, ray=ray)
    assert "fault of ours" not in finished.process.stdout + json.dumps(finished.cells)
    return finished, {cell["backend"]: cell for cell in finished.cells}


def said(finished):
    return " ".join(finished.process.stdout.split())


@pytest.mark.slow
@pytest.mark.parametrize(
    "name, torch, error, on_gloo",
    [
        ("nccl-named-topk", TORCH, "got mixed torch.Tensor and DTensor", "not-applicable"),
        ("cuda-before-init", OLD_TORCH, "a leaf Variable that requires grad", "untested"),
        ("cuda-mesh-no-init", "2.5.1", NO_STRATEGY, "untested"),
    ],
)
def test_a_script_for_gpus_says_so_and_shows_its_bug_on_a_stand_in(tmp_path, name, torch, error, on_gloo):
    finished, cells = posted(tmp_path, name, torch, error)
    assert cells["gloo"]["verdict"] == on_gloo and "--backend stand-in" in cells["gloo"]["reason"]
    assert cells["stand-in"]["verdict"] == "reproduced" and "seen on a stand-in" in said(finished)
    assert ["cpu-for-cuda" in cell["attempts"][0]["patches"] for cell in cells.values()] == [False, True]
    assert "affects:" not in matrix("report", finished.folder, "--format", "affects").stdout


@pytest.mark.slow
def test_a_fake_group_runs_in_one_process(tmp_path):
    finished, _ = posted(tmp_path, "fake-group-eye", "2.5.1", NO_STRATEGY, backend="gloo", world_size="1,2")
    alone, twice = finished.cells
    assert (alone["verdict"], twice["verdict"]) == ("reproduced", "not-applicable")
    assert "--world-size 1" in twice["reason"]


@pytest.mark.slow
def test_a_script_that_takes_a_rank_for_each_gpu_tests_nothing_without_one(tmp_path):
    _, cells = posted(tmp_path, "spawn-per-gpu", OLD_TORCH, NO_AVERAGE, world_size=2)
    assert cells["gloo"]["verdict"] == "untested" and "started no ranks" in cells["gloo"]["reason"]
    assert cells["stand-in"]["verdict"] == "reproduced"


@pytest.mark.slow
def test_processes_that_never_meet_test_nothing(tmp_path):
    package = ["--package", "lightning-fabric==2.4.0"]
    _, cells = posted(
        tmp_path, "fabric-alone", "2.5.1", "all_reduce overwrote", *package, world_size=2, ray=True
    )
    assert cells["gloo"]["verdict"] == "untested" and "each process ran alone" in cells["gloo"]["reason"]
    assert cells["stand-in"]["verdict"] == "reproduced"


def test_a_script_that_starts_its_own_ranks_is_run_once(tmp_path):
    finished, cells = posted(
        tmp_path, "spawn-fixed-port", OLD_TORCH, NO_AVERAGE, backend="gloo", world_size=2
    )
    assert [(a["verdict"], a["launch"]) for a in cells["gloo"]["attempts"]] == [("reproduced", "self")]
    assert "was run once" in said(finished)


@pytest.mark.slow
def test_own_ranks_are_found_where_the_source_does_not_show_them(tmp_path):
    files = {
        "main.py": "import launcher\nif __name__ == '__main__':\n    launcher.main()\n",
        "launcher.py": (POSTED / "spawn-fixed-port.py")
        .read_text()
        .replace('if __name__ == "__main__":', "def main():"),
    }
    finished = run(
        tmp_path / "run",
        "main.py",
        "--error",
        NO_AVERAGE,
        torch=OLD_TORCH,
        cwd=write_files(tmp_path, files),
        ray=False,
    )
    assert [(a["verdict"], a["launch"]) for a in finished.cells[0]["attempts"]] == [("reproduced", "self")]


@pytest.mark.slow
def test_a_missing_import_names_its_package(tmp_path):
    finished, cells = posted(tmp_path, "missing-package", OLD_TORCH, NO_AVERAGE, backend="gloo")
    assert cells["gloo"]["verdict"] == "other-failure" and "--package expecttest" in said(finished)


@pytest.mark.slow
def test_a_script_that_refuses_to_run_without_gpus_is_pointed_to_the_stand_in(tmp_path):
    write_files(tmp_path, {"bug.py": "raise RuntimeError('This example requires 2 GPUs')"})
    assert "--backend stand-in" in said(
        run(tmp_path / "run", "bug.py", world_size=1, cwd=tmp_path, ray=False)
    )


@pytest.mark.slow
def test_an_error_that_the_script_catches_is_pointed_out(tmp_path):
    write_files(tmp_path, {"bug.py": "print('caught: no such layer')"})
    finished = run(
        tmp_path / "run", "bug.py", "--error", "no such layer", world_size=1, cwd=tmp_path, ray=False
    )
    assert "give --output in place of --error" in said(finished)


FOR_GPUS = """
import os, sys, time
import torch
import torch.distributed as dist
rank = int(os.environ["RANK"])
torch.cuda.set_device(rank)
dist.init_process_group("nccl")
"""
USES_IT_ALL = """
from torch.nn.parallel import DistributedDataParallel as DDP
assert torch.cuda.is_available() and dist.is_nccl_available() and torch.cuda.device_count() == 2
device = torch.device("cuda", torch.cuda.current_device())
assert device.index == rank
with torch.device("meta"):
    assert torch.nn.Linear(2, 2).weight.is_meta
with torch.device(device), torch.cuda.device(rank):
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2, device=rank))
model = DDP(model.to(rank).cuda().to(device=device), device_ids=[rank], output_device=rank)
optimizer, began = torch.optim.Adam(model.parameters()), torch.cuda.Event(enable_timing=True)
began.record()
for (batch,) in torch.utils.data.DataLoader([(torch.ones(2),)] * 4, 2, pin_memory=True):
    with torch.cuda.stream(torch.cuda.Stream()), torch.autocast("cuda", torch.bfloat16):
        loss = model(batch.pin_memory().to(f"cuda:{rank}", non_blocking=True))
    assert loss.dtype == torch.bfloat16
    loss.sum().backward()
    optimizer.step()
torch.cuda.synchronize()
total = torch.ones_like(torch.zeros(2).new_ones(1, device=device), device="cuda")
dist.all_reduce(total, group=dist.new_group(backend="nccl"))
dist.barrier(device_ids=[rank])
raise RuntimeError(f"got to the end with {total.item()}")
"""
SHARDS = """
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.distributed.optim import ZeroRedundancyOptimizer  # it scripts calls of torch.zeros and the like
from torch.distributed.pipelining import PipelineStage, ScheduleGPipe
batch = torch.randn(2, 2, device=rank, generator=torch.Generator("cuda"))
FSDP(torch.nn.Linear(2, 2).cuda(), device_id=rank)(batch).sum().backward()
mesh = dist.device_mesh.init_device_mesh("cuda", (2,))
dist.fsdp.fully_shard(torch.nn.Linear(2, 2), mesh=mesh)(batch).sum().backward()
stage = PipelineStage(torch.nn.Linear(2, 2), rank, 2, torch.device("cuda", rank))
ScheduleGPipe(stage, 2).step(*[batch] * (rank == 0))
dist.barrier()
raise RuntimeError("got to the end")
"""
LEAVES = "dist.barrier()\ntime.sleep(0.3)\nos._exit(0)"
ON_A_STAND_IN = {
    "uses-it-all": (USES_IT_ALL, {"error": "got to the end with 2.0"}, "reproduced"),
    "shards": (SHARDS, {"error": "got to the end", "requires": {"torch": ">=2.7"}}, "reproduced"),
    "clean": (LEAVES, {"error": "never", "affects": []}, "untested"),
    "other-error": ("assert torch.ones(1).cuda().is_cuda", {"error": "never"}, "untested"),
    "refused-by-gloo": (
        "dist.all_reduce(torch.ones(1), dist.ReduceOp.PREMUL_SUM)",
        {"error": "Gloo"},
        "untested",
    ),
    "needs-real-cuda": ("torch.cuda.current_blas_handle()", {"error": "AssertionError"}, "untested"),
    "gloo-blocks": (
        "dist.send(torch.ones(1), 1 - rank)",
        {"error": {"hang": True}, "timeout": 2},
        "untested",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("torch", [OLD_TORCH, NEW_TORCH])
def test_a_stand_in_is_evidence_of_the_documented_error_alone(tmp_path, torch):
    for name, (code, keys, _) in ON_A_STAND_IN.items():
        write_scenario(tmp_path / "s", name, code, prelude=FOR_GPUS, **keys)
    finished = run(tmp_path / "run", tmp_path / "s", torch=torch, backend="stand-in")
    ran = [cell for cell in finished.cells if cell["attempts"]]
    assert len(ran) == len(ON_A_STAND_IN) - (torch == OLD_TORCH)
    for cell in ran:
        assert (cell["verdict"], cell["expected"]) == (ON_A_STAND_IN[cell["scenario"]][2], None), cell[
            "reason"
        ]
        assert bool(cell["cause"]) == (cell["scenario"] != "clean") and "stand-in" in cell["reason"]


def test_a_stand_in_does_not_vouch_for_the_absence_of_a_named_bug(tmp_path):
    code = f"assert not torch.__version__.startswith('{NEW_TORCH}'), 'the new bug'\n{LEAVES}"
    scenario = write_scenario(tmp_path, "job", code, prelude=FOR_GPUS, error="the new bug")
    finished, found = qualified(tmp_path / "run", scenario, backend="stand-in", world_size=1, ray=False)
    assert [cell["verdict"] for cell in finished.cells] == ["untested", "reproduced"]
    assert (found["decision"], finished.process.returncode) == ("incomplete", 3)
    assert "shows nothing about CUDA and NCCL" in said(finished)
    for form in ("table", "markdown", "html", "junit", "csv"):
        assert "stand-in" in matrix("report", finished.folder, "--format", form).stdout


@pytest.mark.quick
def test_the_stand_in_is_used_only_when_asked_for():
    assert "stand-in" not in matrix("plan", POSTED / "nccl-named-topk.py", "--format", "json").stdout


@pytest.mark.quick
@pytest.mark.parametrize(
    "source, line, cause",
    [
        (
            'import torch.distributed as dist\ndef main():\ndist.init_process_group("gloo")\nmain()\n',
            3,
            "indentation",
        ),
        ("def f():\n    pass\nreturn 1\n", 3, "indentation"),
        ("if 1:\n\tx = 1\n        y = 2\n", 3, "tabs and spaces"),
        ("```python\nprint(1)\n```\n", 1, "code fence"),
        ("\ufeffprint(1)\r\n```\r\n", 2, "code fence"),
        ('print(1)\n\nTraceback (most recent call last):\n  File "a.py", line 1, in f\n', 3, "a log"),
        ("print(1)\n[rank0]: RuntimeError: it can't be f'{x}'\n", 2, "a log"),
        ("print(1)\ntorchrun --nproc-per-node 2 a.py\n", 2, "shell"),
        (">>> import torch\n", 1, "prompts"),
        ("print(“a”)\n", 1, "typographic quotes"),
        ("if 1:\n\u00a0\u00a0pass\n", 2, "no-break"),
        ("x = 1\nprint(x,\n", 2, "cut short"),
        ("wait()  ==> it hangs here\n", 1, "not code"),
    ],
)
def test_a_script_that_does_not_parse_is_refused_with_its_line_and_cause(tmp_path, source, line, cause):
    (tmp_path / "bug.py").write_bytes(source.encode())
    refused = matrix("run", "bug.py", cwd=tmp_path)
    assert refused.returncode == 2 and f"bug.py, line {line}:" in refused.stderr
    assert cause in refused.stderr.partition("Likely cause")[2] and not (tmp_path / "matrix-runs").exists()


@pytest.mark.quick
@pytest.mark.parametrize(
    "source",
    [
        "type Shape = tuple[int, ...]",
        "def first[T](items: list[T]) -> T: ...",
        "class Box[T]: ...",
        'print(f"{sizes["a"]}")',
        "print(f'{\n    1\n}')",
        "try: pass\nexcept* ValueError: pass",
        "try: pass\nexcept ValueError, KeyError: pass",
        "greeting = t'{name}'",
    ],
)
def test_a_newer_pythons_syntax_is_not_refused(tmp_path, source):
    (tmp_path / "bug.py").write_text(source)
    planned = matrix("plan", "bug.py", cwd=tmp_path)
    assert planned.returncode == 0, planned.stderr
