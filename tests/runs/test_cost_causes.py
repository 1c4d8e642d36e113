"""A slowdown or a growth of memory is traced to its call. What is planted dwarfs any load of the machine."""

import pytest
import support

SIDES = support.OLD_TORCH, support.TORCH
JOB = """\
import os, sys, time, torch, torch.distributed as dist
is_target = torch.__version__.startswith("{target}")
dist.init_process_group("gloo")
torch.manual_seed(0)
kept, big = [], torch.zeros(1100, 1100, requires_grad=True)
class Block(torch.nn.Linear):
    def forward(self, x):
        {forward}
        return super().forward(x)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(Block(4, 1)))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
{before}
for step in range({steps}):
    {step}
    model(torch.ones(2, 4)).sum().backward()
    optimizer.step()
"""
SLOW, LARGE = {"max_slowdown": "100%"}, {"max_memory_growth": "10%"}
NAP = "time.sleep(0.5 * is_target)"
COMPILED = """\
def scaled(x, name):
    x = x + len(name)
    if is_target: torch._dynamo.graph_break()
    return x * 2
scaled = torch.compile(scaled, backend="eager")
kept = is_target and b"x" * 300_000_000"""


def causes_of(folder, limits, world_size=1, **parts):
    """Those of time and of memory."""
    plain = {"forward": "pass", "before": "", "step": "pass", "steps": 6, "target": support.TORCH}
    job = support.write_scenario(
        folder, "job", JOB.format_map(plain | parts) + support.EPILOGUE, "", **limits
    )
    finished, answer = support.qualified(folder / "out", job, sides=SIDES, world_size=world_size, ray=False)
    for cell in finished.cells:  # one run a side serves both
        assert [each["trial"]["kind"] for each in cell["trials"]].count("profiled") == 1
    costs = (each for each in answer["changes"] if each["question"] == "time_and_memory")
    return {each["metric"]: answer["causes"][each["cause"]] for each in costs}


def told(cause, *keys):
    return tuple(cause[key] for key in keys)


def test_a_slow_operator_on_one_rank_and_a_leak_are_traced_to_their_calls(tmp_path):
    forward = "is_target and dist.get_rank() and torch.linalg.matrix_power(big, 7).sum().backward()"
    step = "is_target and kept.append(torch.ones(10_000_000))"
    causes = causes_of(tmp_path, SLOW | LARGE, world_size=2, forward=forward, step=step, steps=10)
    slow, large = causes["seconds"], causes["peak_memory"]
    assert told(slow, "kind", "rank", "call") == ("behaviour", 1, "aten::linalg_matrix_power")
    assert not any("Backward" in each for each in slow["evidence"])  # it counts for its operator
    assert told(slow, "at", "module") == ("repro.py:8", "0")
    assert told(large, "kind", "call", "at") == ("behaviour", "aten::ones", "repro.py:14")
    assert any("38 MB of each step is never freed" in each for each in large["evidence"])


@pytest.mark.slow
def test_the_compilers_setbacks_are_named_and_memory_that_no_step_holds_is_unknown(tmp_path):
    step = "scaled(torch.ones(2), 'a' * min(step, 1) * is_target)\n    " + NAP
    causes = causes_of(tmp_path, SLOW | LARGE, before=COMPILED, step=step)
    slow, evidence = causes["seconds"], "\n".join(causes["seconds"]["evidence"])
    assert told(slow, "kind", "call", "at") == ("behaviour", None, "repro.py:20")
    assert "outside torch's operators" in slow["summary"]
    assert "a new graph break at repro.py:14: " in evidence
    assert "1 recompilation at repro.py:12, which is more than before: " in evidence
    assert told(causes["peak_memory"], "kind", "call", "at") == ("unknown", None, None)


@pytest.mark.slow
def test_a_job_keeps_its_own_profiler_even_within_our_steps(tmp_path):
    step = f"{NAP}\n    with torch.profiler.profile() if step == 3 else torch.no_grad(): pass"
    cause = causes_of(tmp_path, SLOW, step=step)["seconds"]
    assert cause["kind"] == "unknown" and "the job uses torch's profiler itself" in cause["summary"]
