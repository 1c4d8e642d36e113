"""A difference is traced to its call. All are real differences between the releases, but for `planted`."""

import json
import shutil

import pytest
from support import NEW_TORCH, PRELUDE, TORCH, matrix, qualified, write_scenario

from matrix.rankside.trace_records import Event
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
        self.shift = nn.Parameter(torch.zeros(32))

    def forward(self, x):
        x = torch.addcmul(self.shift, x, self.scale)
        if "attention" in HOW or ("rank-1-late" in HOW and rank == 1 and step >= 2):
            x = attend(x)
        if planted("last-digits"):
            x = x * (1 + 2**-22)
        if planted("extra-call"):
            x = x * 2  # extra
        return x

if "wrapped" in HOW:  # as libraries do. It must run once for each call
    F.dropout = lambda x, *given, dropout=F.dropout: dropout(x, *given) * 2

torch.manual_seed(0)
inputs = torch.randn(2, 2, 32, 32)[rank]
model = nn.Sequential(Block(), nn.Dropout(0.1))
if "truncated" in HOW:
    nn.init.trunc_normal_(model[0].scale, mean=1, std=0.5, a=0.5, b=1.5)  # truncated
model[0].shift.requires_grad_(not planted("frozen"))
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

def go_backward():
    with torch.autocast("cpu", torch.bfloat16):
        outputs = model(inputs)
    (outputs - inputs.flip(0)).square().mean().backward()  # backward
    next(model.parameters()).grad.mul_(1.5 if planted("other-factor") else 1.0)  # factor

for step in range(4):
    if "logging" in HOW:  # it differs first, and reaches no training
        heads = inputs.bfloat16().view(2, 32, 2, 16).transpose(1, 2)
        mixed = F.scaled_dot_product_attention(heads, heads, heads, is_causal=True)  # logging
        print("spread", mixed.double().square().sum().item())
    if planted("from-numpy"):
        inputs = torch.from_numpy(inputs.numpy() + 1)
    if "closure" in HOW:
        optimizer.step(go_backward)
    else:
        go_backward()
        optimizer.step()
    planted("kept-gradients") or optimizer.zero_grad()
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
    "closure sharded": ("behaviour", "fully_shard", "backward", "backward"),
    "closure resumed": ("behaviour", "CosineAnnealingLR", "resumed", "optimizer"),
    "wrapped attention": ("rounding", ATTENTION, "attention", "forward"),
    "compiled attention": ("rounding", ATTENTION, "attention", "forward"),
}
PLANTED = {
    "extra-call": "It comes from mul at {extra}, which the old side does not call",
    "other-factor": "mul_ at {factor} is given 1.5 in place of 1",
    "other-option": "StepLR.step at repro.py",
    "frozen": "Its cause is unknown",
    "kept-gradients": "Its cause is unknown",
    "compiled other-factor": "mul_ at {factor} is given 1.5 in place of 1",
    "from-numpy": "from outside the traced calls",
}


def line(mark):
    lines = (PRELUDE + JOB).splitlines()
    return f"repro.py:{next(at for at, text in enumerate(lines, 1) if text.endswith(f'# {mark}'))}"


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    folder = tmp_path_factory.mktemp("causes")
    for how in [*TRACED, *PLANTED, "same", "last-digits"]:
        write_scenario(folder / "jobs", how.replace(" ", "-"), JOB, args=how.split(), timeout=300)
    write_scenario(
        folder / "jobs", "printed", JOB, args=["logging"], metrics={"spread": {"rtol": 0}}, timeout=300
    )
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


def test_a_number_that_is_only_printed_is_traced_too(traced):
    (cause,) = causes_of(traced, "printed")
    assert (cause["kind"], cause["at"], cause["effect"]) == ("rounding", line("logging"), "no-go")


def test_a_compiled_job_is_tried_in_eager_mode_too(traced):
    assert causes_of(traced, "compiled attention")[0]["eager_differs"] is True
    assert causes_of(traced, "attention")[0]["eager_differs"] is None


@pytest.mark.parametrize("how", PLANTED)
def test_what_the_job_itself_does_otherwise_is_blamed_on_no_call_of_torchs(traced, how):
    (cause,) = causes_of(traced, how)
    assert (cause["kind"], cause["call"], cause["effect"]) == ("unknown", None, "no-go"), cause
    assert PLANTED[how].format(extra=line("extra"), factor=line("factor")) in cause["summary"]


def test_a_difference_in_the_last_digits_is_go_with_no_further_run(traced):
    (training,) = (each for each in traced[1]["training"] if each["scenario"] == "last-digits")
    assert (training["agreement"], training["effect"]) == ("rounding", "go")
    assert not traced[0].cell("last-digits", torch=NEW_TORCH).get("trials")


def test_each_change_of_the_training_points_at_its_cause(traced):
    changes, causes = traced[1]["changes"], traced[1]["causes"]
    assert changes and all(causes[each["cause"]]["scenario"] == each["scenario"] for each in changes)


def test_tracing_takes_at_most_three_runs_and_changes_no_number(traced):
    folder = traced[0].folder
    for cell in (each for each in load_run(folder).cells if each.torch == NEW_TORCH):
        runs = [each for each in cell.trials if each.trial.tracing]
        assert len(runs) <= 3 and bool(runs) is (cell.scenario not in ("same", "last-digits"))
        for run in (each for each in runs if each.trial.tracing.old_start is None):
            gaps = Gaps(*(read_training(folder, each) for each in (cell.attempts[0], run)))
            assert len(gaps.steps) and (run.trial.tracing.eager or not gaps.unequal.any()), cell.scenario
    assert not list(folder.glob("files/*/*/trace/*/errors.txt"))
    assert not (folder / "checkpoints").exists()


def test_compare_finds_the_same_causes_in_the_stored_run(traced, tmp_path):
    matrix("compare", *[traced[0].folder] * 2, "--from", TORCH, "--to", NEW_TORCH, "--out", tmp_path)
    assert json.loads((tmp_path / "qualification.json").read_text())["causes"] == traced[1]["causes"]


@pytest.mark.parametrize("late", [0, 1])
def test_a_cause_does_not_depend_on_which_rank_ran_ahead(traced, tmp_path, late):
    folder = shutil.copytree(traced[0].folder, tmp_path / "run")
    files = list(
        folder.glob(f"files/{causes_of(traced, 'extra-call')[0]['cell']}*/*/trace/*/{late}-*.events")
    )
    for file in files:
        events = [Event(*json.loads(text)) for text in file.read_text().splitlines()]
        later = (each._replace(began=each.began + 60, ended=each.ended + 60) for each in events)
        file.write_text("".join(json.dumps(each) + "\n" for each in later))
    matrix("compare", folder, folder, "--from", TORCH, "--to", NEW_TORCH, "--out", tmp_path / "again")
    again = json.loads((tmp_path / "again" / "qualification.json").read_text())
    assert files and again["causes"] == traced[1]["causes"]


PIPELINE = """
from torch import nn
from torch.distributed.pipelining import PipelineStage, ScheduleGPipe
torch.manual_seed(0)
part, (x, y) = nn.Linear(4, 4), torch.randn(2, 8, 4)
example = x[:2].clone().requires_grad_(rank == 1)
stage = PipelineStage(part, rank, 2, torch.device("cpu"), input_args=(example,))
schedule, optimizer = ScheduleGPipe(stage, 4, loss_fn=nn.MSELoss()), torch.optim.SGD(part.parameters(), 0.1)
schedule.step(x) if rank == 0 else schedule.step(target=y)
optimizer.step()
"""
# The releases differ only at exactly 3, which the line's first call does not meet.
AT_A_KINK = """
weight = torch.nn.Parameter(torch.ones(64))
optimizer = torch.optim.SGD([weight], 0.1)
sum(torch.nn.functional.hardswish(weight * factor).sum() for factor in (1, 3)).backward()
optimizer.step()
"""
BY_HAND = """
torch.manual_seed(0)
weight = torch.randn(64, requires_grad=True)
for step in range(3):
    (torch.nn.functional.hardswish(weight - weight.detach() + 3 + 9 * (step < 1)) * weight).sum().backward()
    dist.all_reduce(weight.grad)
    weight.data -= 0.1 * weight.grad
    weight.grad = None
"""


@pytest.fixture(scope="module")
def from_an_older_release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("older")
    for name, code in {"pipeline": PIPELINE, "kink": AT_A_KINK, "by-hand": BY_HAND}.items():
        write_scenario(folder / "jobs", name, code, timeout=300)
    return qualified(folder / "run", folder / "jobs", sides=("2.5.1", TORCH), ray=False)


@pytest.mark.slow
def test_a_pipeline_that_scales_its_gradients_gets_its_cure(from_an_older_release):
    cause = causes_of(from_an_older_release, "pipeline")[0]
    assert (cause["call"], cause["phase"], cause["ratio"]) == ("ScheduleGPipe.step", "backward", 0.25)
    assert "scale_grads=False" in cause["next_step"]


@pytest.mark.slow
def test_a_call_that_the_first_run_did_not_replay_is_replayed_in_a_second(from_an_older_release):
    (cause,) = causes_of(from_an_older_release, "kink")
    assert (cause["kind"], cause["call"], cause["phase"]) == ("behaviour", "hardswish", "backward")
    assert any("In float64 too" in each for each in cause["evidence"])


@pytest.mark.slow
def test_a_job_with_no_optimizer_is_traced_by_its_backward_passes(from_an_older_release):
    cause = causes_of(from_an_older_release, "by-hand")[0]
    assert (cause["kind"], cause["call"], cause["step"]) == ("behaviour", "hardswish", 2)
