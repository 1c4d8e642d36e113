"""What a rank records of its training, that recording changes nothing, and --steps."""

import json

import numpy as np
import pytest
from support import NEW_TORCH, PRELUDE, run, write_scenario

from matrix.store.folder import load_run
from matrix.store.training import read_training
from matrix.upgrade.training.series import curves_of

TOLD = """
import json
from torch import nn
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(40, 70), nn.Tanh(), nn.Linear(70, 1))
told = {"loss": [], "grad_norm": [], "weight_norm": [], "lr": []}
def norm(tensors):
    return sum(getattr(t, "_local_tensor", t).double().square().sum().item() for t in tensors) ** 0.5
def tell(loss):
    weights = list(model.parameters())
    values = loss, norm(w.grad for w in weights), norm(weights), optimizers[0].param_groups[0]["lr"]
    for series, value in zip(told.values(), values): series.append(value)
def loss_of(): return model(torch.randn(8, 40)).square().mean()
"""
STEP = """
for step in range(3):
    (loss := loss_of()).backward()
    tell(loss.item())
    for optimizer in optimizers: optimizer.step(); optimizer.zero_grad()
"""
ADAM = "optimizers = [torch.optim.Adam(model.parameters(), 0.01)]\n"
LOOPS = {
    "two-optimizers": "optimizers = [torch.optim.SGD(model[at].parameters(), 0.1) for at in (0, 2)]" + STEP,
    "fsdp2": """
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
fully_shard(model, mesh=init_device_mesh("cpu", (2,)))
"""
    + ADAM
    + STEP,
    "nested": """
from torch.distributed.optim import ZeroRedundancyOptimizer
optimizers = [ZeroRedundancyOptimizer(model.parameters(), torch.optim.Adam, lr=0.01)]"""
    + STEP,
    "closure": ADAM
    + """
def closure():
    optimizers[0].zero_grad()
    (loss := loss_of()).backward()
    tell(loss.item())
for step in range(3): optimizers[0].step(closure=closure)
""",
    "scaled-accumulated-clipped": ADAM
    + """
scaler = torch.amp.GradScaler("cpu")
for step in range(4):
    losses = [loss_of() * (float("inf") if step == 1 else 0.5) for _ in range(2)]
    for loss in losses: scaler.scale(loss).backward()
    scaler.unscale_(optimizers[0])
    if step != 1: tell(sum(losses).item())
    nn.utils.clip_grad_norm_(model.parameters(), 1e-3)
    scaler.step(optimizers[0]); scaler.update(); optimizers[0].zero_grad()
""",
}
AT_THE_END = """
print(json.dumps(told))
print([getattr(w, "_local_tensor", w).tolist() for w in model.parameters()], torch.rand(1).item())
"""
FOR_EVER = """
import atexit, itertools
from torch import nn
atexit.register(print, "handler ran")
model = nn.parallel.DistributedDataParallel(nn.Linear(4, 4))
optimizer = torch.optim.SGD(model.parameters(), 0.1)
def train(step):
    model(torch.ones(4)).sum().backward(); optimizer.step(); print("took", step)
"""
ENDLESS = {
    "plain": FOR_EVER + "try:\n    for step in itertools.count(1): train(step)\nfinally: print('unwound')",
    "swallows": FOR_EVER + "for step in itertools.count(1):\n    try: train(step)\n    except: pass",
    "in-a-thread": FOR_EVER
    + "import threading\nthreading.Thread(target=lambda: [*map(train, itertools.count(1))]).start()\n"
    + "threading.Event().wait()",
    "by-hand": """
import itertools
weight = torch.ones(1, requires_grad=True)
for step in itertools.count(1):
    weight.square().sum().backward(); dist.all_reduce(weight.grad); print("took", step)
""",
    "pipeline": """
import itertools
from torch.distributed.pipelining import PipelineStage, ScheduleGPipe
part, data = torch.nn.Linear(4, 4), torch.ones(4, 4)
example = (data[:2].clone().requires_grad_(rank == 1),)
stage = PipelineStage(part, rank, 2, torch.device("cpu"), input_args=example)
schedule = ScheduleGPipe(stage, 2, loss_fn=torch.nn.MSELoss())
optimizer = torch.optim.SGD(part.parameters(), 0.1)
for step in itertools.count(1):
    schedule.step(data) if rank == 0 else schedule.step(target=data)
    optimizer.step(); print("took", step)
""",
}
LONG = """
len(b"x" * (150 << 20 if rank == 0 else 1))
weight = torch.nn.Parameter(torch.ones(1))
optimizer = torch.optim.SGD([weight], 1e-3)
for step in range(2051): weight.sum().backward(); optimizer.step()
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("watching")
    for name, loop in LOOPS.items():
        code = TOLD + loop + AT_THE_END
        write_scenario(folder / "s", name, code, variants={"unwatched": {"watch": False}}, timeout=300)
    for name, code in ENDLESS.items():
        write_scenario(folder / "s", name, code, PRELUDE, steps=3, timeout=300)
    write_scenario(folder / "s", "long", LONG, timeout=300)
    return run(folder / "run", folder / "s", torch=NEW_TORCH, ray=False)


def watched(finished, name):
    (cell,) = [each for each in load_run(finished.folder).cells if each.scenario == name]
    assert cell.verdict == "passed", cell.why
    return read_training(finished.folder, cell.attempts[0])


@pytest.mark.parametrize("name", LOOPS)
def test_each_series_holds_what_the_job_itself_measures(finished, name):
    for rank in (0, 1):
        told = json.loads(finished.log(finished.cell(name), rank).splitlines()[-2])
        for series, values in told.items():
            curve = curves_of(watched(finished, name), f"training.{series}")[rank]
            assert curve.steps.tolist() == [1, 2, 3] and np.allclose(curve.values, values, rtol=1e-6), series


@pytest.mark.parametrize("name", LOOPS)
def test_a_watched_job_has_the_numbers_of_an_unwatched_one(finished, name):
    logs = [finished.log(finished.cell(each)).splitlines()[-2:] for each in (name, f"{name}/unwatched")]
    assert logs[0] == logs[1] and not watched(finished, f"{name}/unwatched")


@pytest.mark.parametrize("name", ENDLESS)
def test_steps_ends_a_job_on_every_rank(finished, name):
    assert [rows["step"].tolist() for rows in watched(finished, name).values()] == [[1, 2, 3]] * 2
    cell = finished.cell(name)
    assert "end-after-steps" in cell["attempts"][0]["patches"]
    for log in (finished.log(cell, rank) for rank in (0, 1)):
        assert [line for line in log.splitlines() if "took" in line] == ["took 1", "took 2", "took 3"]
        assert "Traceback" not in log and log.count("handler ran") == ("atexit" in ENDLESS[name])
        assert ("unwound" in log) == (name == "plain")


def test_a_long_training_keeps_ever_fewer_steps_and_its_last(finished):
    steps = watched(finished, "long")[0]["step"].tolist()
    assert steps == [*range(1, 1024), *range(1024, 2049, 2), 2051]


def test_a_peak_of_start_up_is_told_from_the_memory_of_the_steps(finished):
    rank = finished.cell("long")["attempts"][0]["ranks"][0]
    assert rank["start_up_memory"] > watched(finished, "long")[0]["memory"].max() + (50 << 20)
