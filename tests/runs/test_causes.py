"""A difference is traced to its call. All are real differences between the releases, but for `planted`."""

import json

import pytest
from support import NEW_TORCH, PRELUDE, TORCH, matrix, qualified, write_scenario

from matrix.store.folder import load_run
from matrix.store.training import read_training
from matrix.upgrade.training.gaps import Gaps

JOB = f"""
import torch.nn.functional as F
from torch import nn
NEW, HOW = torch.__version__.startswith("{NEW_TORCH}"), sys.argv[1:]
def planted(name): return NEW and name in HOW

def attend(x):
    heads = x.bfloat16().view(2, 32, 2, 16).transpose(1, 2)
    mixed = F.scaled_dot_product_attention(heads, heads, heads, is_causal=True)  # attention
    return mixed.transpose(1, 2).reshape(2, 32, 32).float()

class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(32))

    def forward(self, x):
        x = x * self.scale
        if "attention" in HOW or ("rank-1-late" in HOW and rank == 1 and step >= 2):
            x = attend(x)
        if planted("extra-call"):
            x = x * 2  # extra
        return x

torch.manual_seed(0)
inputs = torch.randn(2, 2, 32, 32)[rank]
model = nn.Sequential(Block(), nn.Dropout(0.1))
if "truncated" in HOW:
    nn.init.trunc_normal_(model[0].scale, mean=1, std=0.5, a=0.5, b=1.5)  # truncated
if "sharded" in HOW:
    from torch.distributed.fsdp import fully_shard
    fully_shard(model, mesh=dist.device_mesh.init_device_mesh("cpu", (2,)))
else:
    model = nn.parallel.DistributedDataParallel(model)
if "compiled" in HOW:
    model = torch.compile(model, backend="aot_eager")
optimizer = torch.optim.SGD(model.parameters(), 0.05)
optimizer.param_groups[0]["initial_lr"] = 0.05
schedule = torch.optim.lr_scheduler.StepLR(optimizer, 1 if planted("other-option") else 9)
if "resumed" in HOW:
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 60, last_epoch=19)  # resumed
for step in range(4):
    if "logging" in HOW:  # it differs first, and reaches no training
        heads = inputs.bfloat16().view(2, 32, 2, 16).transpose(1, 2)
        print(F.scaled_dot_product_attention(heads, heads, heads, is_causal=True).float().sum().item())
    if planted("from-numpy"):
        inputs = torch.from_numpy(inputs.numpy() + 1)
    with torch.autocast("cpu", torch.bfloat16):
        outputs = model(inputs)  # model
    loss = (outputs - inputs.flip(0)).square().mean()
    loss.backward()  # backward
    model.parameters().__next__().grad.mul_(1.5 if planted("other-factor") else 1.0)  # factor
    optimizer.step()
    optimizer.zero_grad()
    schedule.step()
"""
ATTENTION = "scaled_dot_product_attention"
# With the first cause's kind, call, line and phase.
TRACED = {
    "attention": ("rounding", ATTENTION, "attention", "forward"),
    "truncated": ("random", "trunc_normal_", "truncated", "init"),
    "resumed": ("behaviour", "CosineAnnealingLR", "resumed", "optimizer"),
    "truncated attention sharded": ("behaviour", "fully_shard", "backward", "backward"),
    "logging rank-1-late": ("rounding", ATTENTION, "attention", "forward"),
    "compiled attention": ("rounding", ATTENTION, "attention", "forward"),
}
PLANTED = {
    "extra-call": "It comes from mul at {extra}, which the old side does not call",
    "other-factor": "mul_ at {factor} is given 1.5 in place of 1",
    "other-option": "StepLR.step at repro.py",
    "from-numpy": "from outside the traced calls",
}


def line(mark):
    lines = (PRELUDE + JOB).splitlines()
    return f"repro.py:{next(at for at, text in enumerate(lines, 1) if text.endswith(f'# {mark}'))}"


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    folder = tmp_path_factory.mktemp("causes")
    for how in [*TRACED, *PLANTED, "same"]:
        write_scenario(folder / "jobs", how.replace(" ", "-"), JOB, args=how.split(), timeout=300)
    return qualified(folder / "run", folder / "jobs", ray=False)


def causes_of(traced, how):
    return [each for each in traced[1]["causes"] if each["scenario"] == how.replace(" ", "-")]


@pytest.mark.parametrize("how", TRACED)
def test_a_real_difference_is_traced_to_its_call_and_its_line(traced, how):
    kind, call, mark, phase = TRACED[how]
    first = causes_of(traced, how)[0]
    assert [first[key] for key in ("kind", "call", "at", "phase")] == [kind, call, line(mark), phase], first
    assert first["effect"] == ("no-go" if kind == "behaviour" else "go")


def test_a_cause_names_the_module_or_the_parameter(traced):
    assert [causes_of(traced, how)[0]["module"] for how in ("attention", "truncated")] == ["0", "0.scale"]


def test_rounding_is_told_by_a_replay_against_float64(traced):
    evidence = " ".join(causes_of(traced, "attention")[0]["evidence"])
    assert "replayed on both releases with the same inputs" in evidence and "Against float64" in evidence


def test_harmless_differences_hide_no_harmful_one_and_are_told_beside_it(traced):
    first, *others = causes_of(traced, "truncated attention sharded")
    assert first["ratio"] == pytest.approx(0.5, abs=0.01)
    assert (first["known"], first["right_side"]) == ("fsdp2-grad-not-averaged", "to")
    assert {(each["kind"], each["effect"]) for each in others} == {("rounding", "go"), ("random", "go")}


def test_a_difference_is_followed_to_the_rank_and_the_step_where_it_began(traced):
    (cause,) = causes_of(traced, "logging rank-1-late")
    assert (cause["rank"], cause["step"]) == (1, 3)


def test_a_compiled_job_is_tried_in_eager_mode_too(traced):
    assert causes_of(traced, "compiled attention")[0]["eager_differs"] is True
    assert causes_of(traced, "attention")[0]["eager_differs"] is None


@pytest.mark.parametrize("how", PLANTED)
def test_what_the_job_itself_does_otherwise_is_blamed_on_no_call_of_torchs(traced, how):
    (cause,) = causes_of(traced, how)
    assert (cause["kind"], cause["call"], cause["effect"]) == ("unknown", None, "no-go"), cause
    assert PLANTED[how].format(extra=line("extra"), factor=line("factor")) in cause["summary"]


def test_each_change_of_the_training_points_at_its_cause(traced):
    changes, causes = traced[1]["changes"], traced[1]["causes"]
    assert changes and all(causes[each["cause"]]["scenario"] == each["scenario"] for each in changes)


def test_tracing_takes_at_most_three_runs_and_changes_no_number(traced):
    folder = traced[0].folder
    for cell in (each for each in load_run(folder).cells if each.torch == NEW_TORCH):
        runs = [each for each in cell.trials if each.trial.tracing]
        assert len(runs) <= 3 and bool(runs) is (cell.scenario != "same")
        for run in (each for each in runs if each.trial.tracing.old_start is None):
            gaps = Gaps(*(read_training(folder, each) for each in (cell.attempts[0], run)))
            assert len(gaps.steps) and (run.trial.tracing.eager or not gaps.unequal.any()), cell.scenario
    assert not list(folder.glob("files/*/*/trace/*/errors.txt"))
    assert not (folder / "checkpoints").exists()


def test_compare_finds_the_same_causes_in_the_stored_run(traced, tmp_path):
    matrix("compare", *[traced[0].folder] * 2, "--from", TORCH, "--to", NEW_TORCH, "--out", tmp_path)
    assert json.loads((tmp_path / "qualification.json").read_text())["causes"] == traced[1]["causes"]
