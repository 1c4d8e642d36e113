"""A qualification of a ten-second job, against running that job under torchrun once on each release."""

import statistics
import time
from pathlib import Path

from benchmark.ways import ratio_in_words, seconds_to_qualify, torchrun

JOB = """\
import sys

import torch
import torch.distributed as dist
from torch import nn

steps, fails_on = int(sys.argv[1]), sys.argv[2]
dist.init_process_group("gloo")
torch.manual_seed(dist.get_rank())
layers = nn.Sequential(nn.Linear(256, 1024), nn.ReLU(), nn.Linear(1024, 1))
model = nn.parallel.DistributedDataParallel(layers)
optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
for step in range(steps):
    if step == steps // 2 and torch.__version__.startswith(fails_on):
        raise RuntimeError("gone")
    batch = torch.randn(2048, 256)
    loss = nn.functional.mse_loss(model(batch), batch[:, :1])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

done = dist.barrier(async_op=True)
done.wait()
dist.destroy_process_group()
"""
SECONDS, ROUNDS, NEVER = 10, 3, "never"


def against_torchrun(project: Path, old: str, target: str) -> None:
    project.mkdir()
    (script := project / "train.py").write_text(JOB)
    cases = [("go", 2, []), ("go", 1, []), ("no-go", 2, []), ("go", 2, ["--relevant"])]
    for decision, ranks, options in cases:
        name, fails_on = "".join([decision, *options]), NEVER if decision == "go" else target
        arguments = [str(_steps_that_fill_the_time(script, target, ranks)), fails_on]
        command = ["torchrun", f"--nproc-per-node={ranks}", script.name, *arguments]
        rounds = []
        for number in range(ROUNDS + 1):  # the first fills the caches
            out = project.with_name(f"{project.name}-{name}-{ranks}-{number}")
            words = ["--from", old, "--to", target, *options, "--", *command]
            ours = seconds_to_qualify(project, out, words, decision)
            rounds.append((sum(_by_hand(script, each, ranks, arguments) for each in (old, target)), ours))
        theirs, ours = map(statistics.median, zip(*rounds[1:], strict=True))
        print(f"by hand, {name} at world size {ranks}: {ours:.1f} s against {theirs:.1f} s")
        print(f"  {ratio_in_words(rounds[1:])}", flush=True)


def _steps_that_fill_the_time(script: Path, release: str, ranks: int) -> int:
    start_up, with_steps = (_by_hand(script, release, ranks, [str(steps), NEVER]) for steps in (1, 101))
    return max(1, round(100 * (SECONDS - start_up) / (with_steps - start_up)))


def _by_hand(script: Path, release: str, ranks: int, arguments: list[str]) -> float:
    began = time.monotonic()
    torchrun(release, ranks, [str(script), *arguments])
    return time.monotonic() - began
