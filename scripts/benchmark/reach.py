"""How often --relevant matches the right jobs, what it saves, and what recording costs."""

import ast
import shutil
import statistics
from pathlib import Path

import yaml
from benchmark import by_hand
from benchmark.ways import MATRIX, seconds_of

from matrix.engine.records import describe_scenario
from matrix.spec.discovery import load_catalogue
from matrix.store.decisions import Qualification, load_qualification
from matrix.store.folder import RECORDING, load_run, read_state
from matrix.upgrade.reach.links import Reach
from matrix.upgrade.reach.recorded_calls import ScenarioRow
from matrix.upgrade.reach.stored_marks import current_marks

JOBS = Path(__file__).resolve().parents[2] / "tests" / "reach_jobs" / "jobs.py"
ONE_ENTRY = (
    "leaf-broadcast",
    "--no-variants",
    "--backend",
    "gloo",
)  # where only the jobs' recording is wanted
TENSOR_PARALLEL = """\
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.tensor import init_device_mesh, parallel

dist.init_process_group("gloo")
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(256, 1024), nn.GELU(), nn.Linear(1024, 256))
plan = {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}
parallel.parallelize_module(model, init_device_mesh("cpu", (2,)), plan)
optimizer = torch.optim.AdamW(model.parameters())
for step in range(100):
    model(torch.randn(1024, 256)).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
done = dist.barrier(async_op=True)
done.wait()
dist.destroy_process_group()
"""


def meant_for() -> dict[str, list[str]]:
    functions = (node for node in ast.parse(JOBS.read_text()).body if isinstance(node, ast.FunctionDef))
    return {
        each.name: list(map(ast.literal_eval, mark.args))
        for each in functions
        for mark in each.decorator_list
        if isinstance(mark, ast.Call)
    }


def count_matches(scratch: Path, old: str, new: str) -> None:
    wanted = meant_for()
    found, out, _ = qualify_jobs(scratch, "all", list(wanted), old, new, *ONE_ENTRY, "--relevant")
    assert found.reach, found.warnings
    reached = entries_reached(out, list(wanted))
    pairs = [(job, entry) for job, names in wanted.items() for entry in names]
    missed = [f"{job}: {entry}" for job, entry in pairs if entry not in reached[job]]
    print(f"reach: {len(pairs) - len(missed)} of {len(pairs)} entries are matched by their job", *missed)
    ordinary = [(job, entry) for job, names in wanted.items() if not names for _, entry in pairs]
    wrong = [f"{job}: {entry}" for job, entry in ordinary if entry in reached[job]]
    print(f"  {len(wrong)} of {len(ordinary)} pairs of an ordinary job and such an entry are matched", *wrong)


def entries_reached(run: Path, jobs: list[str]) -> dict[str, set[str]]:
    """By each job on its own, from its recording and the stored marks of the whole catalogue."""
    state, entries = read_state(run / RECORDING), [row for row in load_catalogue() if not row.name.variant]
    recording = state.as_run()
    recording.scenarios = recording.scenarios | {
        row.name: describe_scenario(row).model_copy(update={"marks": current_marks(row) or {}})
        for row in entries
    }
    rows = [ScenarioRow(row.name, params) for row in entries for params in row.param_sets]
    reached: dict[str, set[str]] = {}
    for job in jobs:
        reach = Reach(recording, [cell for cell in recording.cells if cell.scenario.endswith(f"/{job}")])
        reached[job] = {row.scenario for row in rows if reach.link_to(row)}
    return reached


def cost_of_recording(scratch: Path, release: str) -> None:
    """Set the CPU time of a job's ranks in the recording against that of its ordinary attempt."""
    jobs = {"ddp": (by_hand.JOB, ["100", by_hand.NEVER]), "tensor-parallel": (TENSOR_PARALLEL, [])}
    for name, (code, arguments) in jobs.items():
        folder = scratch / f"recorded-{name}"
        folder.mkdir(parents=True)
        (folder / "repro.py").write_text(code)
        (folder / "scenario.yaml").write_text(yaml.safe_dump({"title": name, "args": arguments}))
        words = ["qualify", str(folder), *ONE_ENTRY, "--relevant", "--from", release, "--to", release]
        words += ["--world-size", "2", "--address", "local"]
        ratios = []
        for out in (scratch / f"recorded-{name}-{number}" for number in range(by_hand.ROUNDS)):
            seconds_of([*MATRIX, *words, "--out", str(out)])
            ratios.append(_cpu_seconds(out / RECORDING, folder.name) / _cpu_seconds(out, folder.name))
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        print(f"recording, {name}: {statistics.median(ratios):.2f}x the CPU time ({spread})", flush=True)


def _cpu_seconds(run: Path, scenario: str) -> float:
    cells = (cell for cell in load_run(run).cells if cell.scenario == scenario)
    return statistics.fmean(cell.attempts[0].cpu_seconds or 0.0 for cell in cells)


def against_the_whole(scratch: Path, old: str, new: str) -> None:
    found, _, seconds = qualify_jobs(scratch, "relevant", ["plain_ddp"], old, new, "--relevant")
    whole, _, longer = qualify_jobs(scratch, "whole", ["plain_ddp"], old, new, "*")
    print(f"relevant: {found.decision} with {len(found.exposure)} exposures in {seconds:.0f} s")
    print(f"  {seconds / longer:.2f}x the whole, which is {whole.decision} after {longer:.0f} s")


def qualify_jobs(
    scratch: Path, name: str, jobs: list[str], old: str, new: str, *more: str
) -> tuple[Qualification, Path, float]:
    folder, out = scratch / name / "job", scratch / name / "run"
    folder.mkdir(parents=True)
    shutil.copy(JOBS, folder)
    keys = {"title": "job", "script": JOBS.name, "variants": {job: {"args": [job]} for job in jobs}}
    (folder / "scenario.yaml").write_text(yaml.safe_dump(keys | {"args": jobs[:1]}))
    words = ["qualify", *(f"{folder}/{job}" for job in jobs), *more, "--from", old, "--to", new]
    words += ["--world-size", "2", "--address", "local", "--out", str(out)]
    seconds = seconds_of([*MATRIX, *words], check=False)
    found = load_qualification(out)
    assert found is not None
    return found, out, seconds
