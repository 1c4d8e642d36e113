"""How often the gates cry wolf or miss a planted fault, and what a long series costs."""

import json
import statistics
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from benchmark.ways import MATRIX, seconds_of

from matrix.store.decisions import Qualification, load_qualification

TRAINS = """\
import os, time
import torch
import torch.distributed as dist

planted = os.environ["PLANTED"].split()
dist.init_process_group("gloo")
torch.manual_seed(0)
layer = torch.nn.TransformerEncoderLayer(64, 2, 256, dropout=0, batch_first=True)
model, kept = torch.nn.parallel.DistributedDataParallel(layer), []
torch.manual_seed(dist.get_rank())
for step in range(150):
    began = time.perf_counter()
    batch = torch.randn(16, 32, 64)
    loss = (model(batch) - batch.flip(2)).square().mean()
    loss.backward()
    with torch.no_grad():
        for weight in model.parameters():
            weight -= 0.1 * weight.grad
            weight.grad = None
    if "leak" in planted:
        kept.append(torch.ones(128 * 256))
    if "nan" in planted and step >= 100:
        loss = loss * float("nan")
    until = began + 1.3 * (time.perf_counter() - began)
    while "slowdown" in planted and time.perf_counter() < until:
        pass
    if dist.get_rank() == 0:
        print(f"step {step} loss {loss.item():.6f}", flush=True)
done = dist.barrier(async_op=True)
done.wait()
dist.destroy_process_group()
"""
PRINTS = """\
import os
import torch.distributed as dist

dist.init_process_group("gloo")
for step in range(10**6 * (dist.get_rank() == 0)):
    print(f"step {step} loss {1 / (1 + step) + (step > 700_000) * len(os.environ['PLANTED']):.9f}")
dist.destroy_process_group()
"""
LOSS, MEMORY, TIME = ["--metric", "loss"], ["--max-memory-growth", "10%"], ["--max-slowdown", "10%"]


def _qualify(scratch: Path, release: str, code: str, planted: str, flags: list[str]) -> tuple[Path, float]:
    """One release against itself, so that the two sides differ by what is planted and by nothing else."""
    folder = scratch / f"gates{time.monotonic_ns()}"
    folder.mkdir()
    sides = [
        {"label": label, "version": release, "env": {"PLANTED": text}}
        for label, text in (("old", ""), ("new", planted))
    ]
    (folder / "config.yaml").write_text(json.dumps({"torch": sides}))
    (folder / "job.py").write_text(code)
    words = [
        "qualify",
        str(folder / "job.py"),
        "--config",
        str(folder / "config.yaml"),
        "--from",
        "old",
        "--to",
        "new",
    ]
    words += ["--backend", "gloo", "--world-size", "2", "--address", "local", "--out", str(folder / "run")]
    return folder / "run", seconds_of([*MATRIX, *words, *flags], check=False)


def count_decisions(scratch: Path, release: str) -> None:
    def repeat(count: int, planted: str, flags: list[str]) -> list[Qualification]:
        runs = [_qualify(scratch, release, TRAINS, planted, flags) for _ in range(count)]
        found = [each for folder, _ in runs if (each := load_qualification(folder))]
        rounds = sorted(max(cost.rounds or 0 for cost in each.costs) for each in found)
        median = statistics.median(seconds for _, seconds in runs)
        decisions = dict(Counter(each.decision for each in found))
        print(
            f"  {planted or 'unchanged'}, {count} times: {decisions}; rounds {rounds}; median {median:.0f} s",
            flush=True,
        )
        return found

    def caught(name: str, found: list[Qualification], metric: str, says: Callable[[str], bool]) -> None:
        hits = sum(
            any(c.metric == metric and c.effect == "no-go" and says(c.detail or "") for c in each.changes)
            for each in found
        )
        print(f"    the {name} is named in {hits} of {len(found)}", flush=True)

    print("gates:")
    caught("slowdown", repeat(10, "slowdown", LOSS + MEMORY + TIME), "seconds", bool)
    found = repeat(10, "leak nan", LOSS + MEMORY)
    caught("leak", found, "peak_memory", lambda detail: "It leaks" in detail)
    caught("NaN", found, "loss", lambda detail: "nan at step 100" in detail)
    repeat(20, "", LOSS + MEMORY + TIME)


def time_a_long_series(scratch: Path, release: str) -> None:
    _, without = _qualify(scratch, release, PRINTS, "", [])
    _, same = _qualify(scratch, release, PRINTS, "", LOSS)
    folder, differing = _qualify(scratch, release, PRINTS, "drift", LOSS)
    began = time.monotonic()
    page = subprocess.check_output([*MATRIX, "report", str(folder), "--format", "html"])
    print(f"series: a million values on each side take {without:.1f} s unread, and {same:.1f} s compared")
    print(f"  {differing:.1f} s where they differ, so that each side runs three times")
    print(f"  the page has {len(page) >> 10} KB, and is written in {time.monotonic() - began:.1f} s")
