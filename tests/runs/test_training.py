"""The training is watched and judged with no option. Each fault is planted on the target alone."""

import json

import pytest
from support import NEW_TORCH, TORCH, matrix, qualified, write_files, write_scenario

TRAINING = f"""
from unittest import mock
from torch import nn
NEW, HOW = torch.__version__.startswith("{NEW_TORCH}"), sys.argv[1:]
def planted(name): return NEW and name in HOW

if "unseeded" not in HOW: torch.manual_seed(0)
if planted("other-data"): torch.rand(1)
targets = torch.randn(64, 2) / 10
model = nn.Sequential(nn.Linear(16, 64), nn.GELU(), nn.Dropout(0.3 * ("dropout" in HOW)), nn.Linear(64, 2))
if "truncated" in HOW:  # the two releases draw other numbers for it
    nn.init.trunc_normal_(model[0].weight, std=0.4 if planted("wider") else 0.2)
inputs = torch.randn(2, 64, 16)[rank]
model = nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.AdamW(model.parameters(), 0.0101 if planted("rate") else 0.01)
for step in range(8 if planted("short") else 12):
    if planted("other-masks"): torch.rand(1)
    if planted("same-masks"): torch.manual_seed(1)
    if "noise" in HOW:  # the two releases draw other numbers in that type
        inputs = inputs + torch.randn(64, 16, dtype=torch.bfloat16) / 4
    if "other-kernel" in HOW:
        inputs = inputs + torch.empty(64 + NEW, 16).exponential_()[-64:] / 4
    with torch.autocast("cpu", torch.bfloat16, enabled="bfloat16" in HOW):
        outputs = model(inputs * (1 + 2**-9) if planted("bfloat16") else inputs)
    loss = (outputs.float() - inputs[:, :2] - targets).square().mean()
    (loss * float("nan") if planted("nan") and step == 10 else loss).backward()
    for weight in model.parameters():
        weight.grad *= 1.01 if planted("gradients") else 1
    nn.utils.clip_grad_norm_(model.parameters(), 0.01)
    with mock.patch("torch.stack", None if "blinding" in HOW and step == 5 else torch.stack):
        optimizer.step()
    optimizer.zero_grad()
    print(f"step {{step}} loss {{loss.item():.7f}}")
"""
HEALTHY = {"bfloat16": "rounding"} | dict.fromkeys(
    ["truncated", "dropout other-masks", "other-data", "noise", "bfloat16 noise"], "random"
)
FAULTY = {
    "gradients": "training.grad_norm",
    "bfloat16 gradients": "training.grad_norm",
    "truncated gradients": "training.grad_norm",
    "unseeded gradients": "training.grad_norm",
    "truncated wider": "training.weight_norm",
    "dropout other-masks gradients": "training.grad_norm",
    "rate": "training.lr",
    "rate nan": "training.loss",
}
OTHERS = ["unseeded", "other-kernel", "dropout same-masks", "short", "blinding"]


def name_of(how):
    return how.replace(" ", "-")


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training")
    for how in [*HEALTHY, *FAULTY, *OTHERS]:
        write_scenario(folder / "jobs", name_of(how), TRAINING, args=how.split(), timeout=300)
    return qualified(folder / "run", folder / "jobs", "--metric", "loss", ray=False)


def of(decided, key, how):
    return [each for each in decided[key] if each["scenario"] == name_of(how)]


def compared(finished, out, *flags):
    matrix("compare", *[finished.folder] * 2, "--from", TORCH, "--to", NEW_TORCH, "--out", out, *flags)
    return json.loads((out / "qualification.json").read_text())


@pytest.mark.parametrize(("how", "agreement"), HEALTHY.items())
def test_rounding_and_other_random_numbers_are_go_for_the_printed_loss_too(judged, how, agreement):
    (training,) = of(judged[1], "training", how)
    assert (training["agreement"], training["steps"]) == (agreement, {"from": 12, "to": 12})
    assert of(judged[1], "changes", how) == []


@pytest.mark.parametrize(("how", "metric"), FAULTY.items())
def test_a_fault_blocks_and_names_where_it_first_shows(judged, how, metric):
    (change,) = [each for each in of(judged[1], "changes", how) if each["question"] == "training"]
    assert (change["effect"], change["metric"]) == ("no-go", metric), change["detail"]
    assert change["step"] == (11 if "nan" in how else 1)
    assert of(judged[1], "training", how)[0]["agreement"] == "differs"


def test_an_unseeded_job_is_decided_by_a_named_patch_that_its_own_attempts_lack(judged):
    finished, decided = judged
    assert of(decided, "changes", "unseeded") == []
    assert of(decided, "training", "unseeded")[0]["patches"] == ["seed"]
    cell = finished.cell("unseeded", torch=NEW_TORCH)
    seeded = [{"seed" in each["patches"] for each in cell[key]} for key in ("attempts", "trials")]
    assert seeded == [{False}, {True}]


def test_steps_that_the_watcher_lost_on_both_sides_are_not_passed(judged):
    (change,) = of(judged[1], "changes", "blinding")
    assert change["effect"] == "incomplete" and "not recorded" in change["detail"]


def test_other_samples_that_cannot_be_handed_over_are_never_no_go(judged):
    assert {each["effect"] for each in of(judged[1], "changes", "other-kernel")} == {"incomplete"}
    assert of(judged[1], "training", "other-kernel")[0]["agreement"] == "random"


def test_the_old_sides_numbers_do_not_cover_up_masks_that_repeat(judged):
    (training,) = of(judged[1], "training", "dropout same-masks")
    assert training["effect"] == "incomplete" and "draw the same ones" in training["summary"]


def test_the_old_sides_weights_are_not_left_in_the_run_folder(judged):
    assert judged[0].cell("truncated", torch=NEW_TORCH)["trials"][0]["trial"]["kind"] == "old-start"
    assert not (judged[0].folder / "checkpoints").exists()


def test_compare_decides_as_qualify_did(judged, tmp_path):
    assert compared(judged[0], tmp_path)["changes"] == judged[1]["changes"]


def test_a_waiver_for_drift_covers_neither_nan_nor_missing_steps(judged, tmp_path):
    names = ["loss", "training.loss", "training.grad_norm", "training.weight_norm", "training.lr"]
    waivers = [
        {"scenario": each, "metric": names, "reason": "known"} for each in ("rate", "rate-nan", "short")
    ]
    write_files(tmp_path, {"waivers.yaml": json.dumps(waivers)})
    decided = compared(judged[0], tmp_path / "out", "--waivers", tmp_path / "waivers.yaml")
    blocked = {each["scenario"] for each in decided["changes"] if each["effect"] == "no-go"}
    assert {"rate", "rate-nan", "short"} & blocked == {"rate-nan", "short"}
    assert of(decided, "training", "short")[0]["steps"] == {"from": 12, "to": 8}


def test_a_tolerance_of_zero_blocks_rounding_and_a_wide_one_accepts_drift(judged, tmp_path):
    exact, wide = (compared(judged[0], tmp_path / rtol, "--rtol", rtol) for rtol in ("0", "0.5"))
    assert of(exact, "training", "bfloat16")[0]["effect"] == "no-go"
    assert of(wide, "changes", "gradients") == [] and of(wide, "changes", "rate nan")


def test_a_run_folder_that_has_lost_its_rows_is_not_go(judged, tmp_path):
    lost = tmp_path / "run"
    lost.mkdir()
    (lost / "results.json").write_bytes((judged[0].folder / "results.json").read_bytes())
    matrix("compare", lost, lost, "--from", TORCH, "--to", NEW_TORCH, "--out", tmp_path / "out")
    decided = json.loads((tmp_path / "out" / "qualification.json").read_text())
    assert ("training", "incomplete") in {
        (c["question"], c["effect"]) for c in of(decided, "changes", "bfloat16")
    }


RESUMES = f"""
from torch import nn
NEW, (how, saved) = torch.__version__.startswith("{NEW_TORCH}"), sys.argv[1:3]
model = nn.Linear(16, 16)  # never seeded
nn.init.trunc_normal_(model.weight, std=0.2)
model = nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.AdamW(model.parameters(), 0.01)
if sys.argv[3] == "read":
    state = torch.load(saved)
    model.load_state_dict(state["model"])
    if not (NEW and how == "forgets"): optimizer.load_state_dict(state["optimizer"])
for step in range(4):
    optimizer.zero_grad(); model(torch.randn(8, 16)).square().mean().backward(); optimizer.step()
if sys.argv[3] == "write" and rank == 0:
    torch.save({{"model": model.state_dict(), "optimizer": optimizer.state_dict()}}, saved)
"""


@pytest.mark.slow
def test_a_reader_that_drops_the_optimizers_state_blocks_and_a_sound_one_is_go(tmp_path):
    handoff = {"write": ["write"], "read": ["read"]}
    for how in ("sound", "forgets"):
        write_scenario(
            tmp_path / "s", how, RESUMES, args=[how, "{handoff}/last.pt"], handoff=handoff, timeout=300
        )
    finished, decided = qualified(tmp_path / "run", tmp_path / "s", world_size=1, ray=False)
    assert of(decided, "changes", "sound") == [] and len(of(decided, "training", "sound")) == 4
    blocking = [each for each in of(decided, "changes", "forgets") if each["effect"] == "no-go"]
    assert {each["metric"] for each in blocking} == {"training.weight_norm"}
    assert not (finished.folder / "checkpoints").exists()
