"""The operator sweep on real releases: what it finds, what it lets pass, and the scripts that it writes."""

import csv
import json
import subprocess
from collections import defaultdict

import pytest
from support import NEW_TORCH, REPOSITORY, TORCH, environment, matrix, qualified, run, write_scenario

pytestmark = pytest.mark.slow

SWEEP = REPOSITORY / "scenarios" / "sweep-operators"
MSE, COSINE, BCE = (
    f"nn.functional.{name}" for name in ("mse_loss", "cosine_embedding_loss", "binary_cross_entropy")
)
# Random, with ties, in no set order, and with much rounding.
FALSE_ALARMS = "nn.functional.dropout,max.reduction_with_dim,topk,sort,cumsum,logsumexp,std,matmul"


def verdicts(finished):
    found = defaultdict(set)
    for cell in finished.cells:
        if "op" in cell["params"]:
            found[cell["params"]["op"], cell["torch"]].add(cell["verdict"])
    return found


@pytest.fixture(scope="module")
def upgrade(tmp_path_factory):
    only = f"--param=op={MSE},{COSINE},{BCE},addcdiv,neg,var"
    return qualified(tmp_path_factory.mktemp("operators") / "run", "sweep-operators", only)


@pytest.fixture(scope="module")
def python():
    return matrix(
        "envs", "build", "leaf-all-gather", "--backend", "gloo", "--torch", NEW_TORCH
    ).stdout.split()[-1]


def test_a_refusal_that_becomes_a_wrong_answer_blocks_the_upgrade(upgrade):
    finished, qualification = upgrade
    blocking = [change for change in qualification["changes"] if change["effect"] == "no-go"]
    assert {(c["params"]["op"], c["from"]["verdict"], c["to"]["verdict"]) for c in blocking} == {
        *((op, "unsupported", "reproduced") for op in (MSE, COSINE, BCE)),
        ("addcdiv", "passed", "reproduced"),
    }
    assert {change["params"]["phase"] for change in blocking} == {"forward", "backward"}
    assert verdicts(finished)["neg", TORCH] == verdicts(finished)["neg", NEW_TORCH] == {"passed"}
    assert finished.process.stdout.partition("Fixes")[0].count(f"sweep-operators: {MSE}") == 1
    checked = [cell for cell in finished.cells if cell["params"] and cell["verdict"] != "untested"]
    assert all(cell["expected"] == cell["verdict"] for cell in checked)


def test_each_set_of_options_and_ranks_meets_partial_sums_and_empty_shards(upgrade):
    """op_db calls addcdiv with and without `value`, on three matrices or on one with two scalars."""
    samples = defaultdict(set)
    for params in (cell["params"] for cell in upgrade[0].cells if cell["torch"] == NEW_TORCH):
        if params.get("op") == "addcdiv" and params["shards"] in ("whole", "empty"):
            samples[params["placements"], "0d" in params["inputs"].split("+")].add(params["inputs"])
    kinds = [("P+P+P", False), ("P+P+P", True), ("S0+R+R", True), ("S1+R+R", True), ("S0+S0+S0", False)]
    assert [len(samples[kind]) for kind in kinds] == [2] * len(kinds)


def test_a_check_that_cannot_fail_is_untested_and_says_why(upgrade):
    """The variance of one number is NaN, whatever the number. The digest is that of `var` with no options."""
    cells = [
        cell for cell in upgrade[0].cells if cell["params"].get("op") == "var" and cell["torch"] == NEW_TORCH
    ]
    of_one_number = [cell for cell in cells if cell["params"]["inputs"] == "1x1x1-138010"]
    assert {(cell["verdict"], cell["expected"]) for cell in of_one_number} == {("untested", None)}
    assert all(
        "would go unnoticed, since it has no finite number" in cell["reason"] for cell in of_one_number
    )
    assert any(cell["verdict"] == "passed" for cell in cells)


COMPARE = """
import json, sys
import torch, torch.nn.functional as F
from answers import Comparison
from torch import tensor

torch.manual_seed(0)
x, y, labels = torch.randn(5, 5), torch.randn(5, 5), tensor([1.0, -1, 1, 1, -1])
tied = tensor([2.0, 7, 1, 7, 7, 3])

def gradient(function):
    return lambda t: torch.autograd.grad(function(t.requires_grad_()), t)[0]

def only_exactly(t):
    assert torch.equal(t, x)
    return t.sum()

def judged(function, inputs, change=torch.clone):
    def results(*tensors):
        return [function(*tensors)]

    expected = results(*(t.clone() for t in inputs))
    comparison = Comparison([change(expected[0])], expected, results, inputs)
    unchecked = comparison.first_unchecked()
    return "wrong" if comparison.first_wrong() else unchecked[1] if unchecked else "right"

print(json.dumps({case: eval(f"judged({case})") for case in sys.argv[1:]}))
"""
ANSWERS = {
    # Labels in a float tensor. Zero is what any other label than 1 and -1 gives.
    "F.cosine_embedding_loss, [x, y, labels]": "right",
    "F.cosine_embedding_loss, [x, y, labels], lambda out: out * 1.01": "wrong",
    "F.cosine_embedding_loss, [x, y, labels], torch.zeros_like": "wrong",
    "F.hinge_embedding_loss, [x[0], labels], lambda out: out * 1.01": "wrong",
    "torch.eq, [tied, tied], torch.zeros_like": "wrong",
    # A jump allows its two sides, and no more.
    "torch.floor, [tensor([2.0, 3.5])], lambda out: tensor([1.0, 3])": "right",
    "torch.floor, [tensor([2.0, 3.5])], lambda out: tensor([3.0, 3])": "wrong",
    # A nudge changes the shape, leaves the domain, or is refused.
    "torch.nonzero, [tensor([0.0, 1, 0, 2])], lambda out: out[:1]": "wrong",
    "torch.nonzero, [tensor([0.0, 1, 0, 2])], lambda out: out - 1": "wrong",
    "torch.sqrt, [tensor([0.0, 4])], lambda out: tensor([1.0, 2])": "wrong",
    "only_exactly, [x], lambda out: out + 1": "wrong",
    # Ties and rounding.
    "lambda t: t.argmax(1), [torch.stack([tied, tied.cumsum(0)])], lambda out: tensor([4, 5])": "right",
    "lambda t: t.argmax(1), [torch.stack([tied, tied.cumsum(0)])], lambda out: tensor([5, 5])": "wrong",
    "gradient(lambda t: t.amax() + t[0]), [tied], lambda out: tensor([1, 0.5, 0, 0.25, 0.25, 0])": "right",
    "gradient(lambda t: t.amax() + t[0]), [tied], lambda out: tensor([1.0, 0, 1, 0, 0, 0])": "wrong",
    "torch.sum, [tensor([1e4, 50, -1e4])], lambda out: out + 0.01": "right",
    "torch.zeros_like, [x]": "right",
    # No wrong answer would show.
    "torch.log, [-tied]": "it has no finite number",
    "torch.nonzero, [tensor([False])]": "it is empty",
    "lambda t: t / 1e6, [x]": "it is too near to zero",
    "torch.sign, [torch.zeros(3)]": "rounding or a tie can change it as much",
    "torch.sum, [tensor([1e7, 1, -1e7])], lambda out: out + 1": "rounding or a tie can change it as much",
}


def test_only_rounding_and_ties_excuse_a_difference_and_a_blind_comparison_says_so(python):
    env = environment(PYTHONPATH=str(SWEEP), PYTHONDONTWRITEBYTECODE="1")
    judged = subprocess.run([python, "-c", COMPARE, *ANSWERS], env=env, capture_output=True, text=True)
    assert judged.returncode == 0, judged.stderr
    assert json.loads(judged.stdout) == ANSWERS


def test_a_finding_comes_with_a_script_that_shows_it_under_plain_torchrun(upgrade, python, tmp_path):
    listed = matrix("findings", upgrade[0].folder, MSE, "--kind", "wrong", "--write", tmp_path / "found")
    assert listed.returncode == 0 and "1 finding" in listed.stdout, listed.stderr
    (script,) = (tmp_path / "found").iterdir()
    head = " ".join(script.read_text().replace("#", "").split())
    assert f"torch=={NEW_TORCH}" in head and "wrong answer on" in head and "refusal on" in head

    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    shown = subprocess.run(
        [python, *launcher, "--master-port=29613", script],
        env=environment(GLOO_SOCKET_IFNAME="lo"),
        capture_output=True,
        text=True,
    )
    assert "expected [tensor(" in shown.stdout and "actual [tensor(" in shown.stdout
    assert shown.returncode == 1 and "are not close" in shown.stderr


def test_findings_refuses_a_name_that_it_lacks_and_a_folder_in_use(upgrade):
    folder = upgrade[0].folder
    mistyped = matrix("findings", folder, "nn.functional.mse_los")
    assert mistyped.returncode == 2 and f"did you mean '{MSE}'" in mistyped.stderr
    in_use = matrix("findings", folder, "--write", folder)
    assert in_use.returncode == 2 and "is not an empty folder" in in_use.stderr


def test_chance_ties_order_and_rounding_are_no_wrong_answers(tmp_path):
    only = f"--param=op={FALSE_ALARMS}"
    finished = run(tmp_path / "run", "sweep-operators", only, torch=NEW_TORCH, world_size="2,4")
    assert not any("wrong answer" in (cell["cause"] or {}).get("message", "") for cell in finished.cells)
    assert all("passed" in verdicts(finished)[op, NEW_TORCH] for op in FALSE_ALARMS.split(","))
    assert finished.process.returncode == 0, finished.process.stdout
    assert any("." in cell["params"].get("placements", "") for cell in finished.cells)  # a 2x2 mesh


def test_a_neighbour_does_not_hide_a_wrong_answer(tmp_path):
    """On this release, DTensor's cache lets one polygamma answer for another."""
    only = "--param=op=" + ",".join(f"polygamma.polygamma_n_{order}" for order in range(5))
    shared, alone = (
        {cell["id"]: cell["verdict"] for cell in run(tmp_path / name, "sweep-operators", only, *flags).cells}
        for name, flags in (("shared", []), ("alone", ["--isolate"]))
    )
    assert shared == alone and "reproduced" in alone.values()


def test_every_run_lists_the_checks_that_were_measured(tmp_path):
    """op_db takes the samples of meshgrid out of a set, whose order can differ in each interpreter."""
    only = "--param=op=meshgrid.list_of_tensors,meshgrid.variadic_tensors"
    finished = run(tmp_path / "run", "sweep-operators", only, torch=NEW_TORCH, world_size="2,3,4")
    keys = ("op", "phase", "placements", "shards", "inputs")
    listed = {
        (str(cell["world_size"]), *map(cell["params"].get, keys))
        for cell in finished.cells
        if "op" in cell["params"]
    }
    with (SWEEP / "expectations.csv").open() as table:
        rows = [row for row in csv.DictReader(table) if row["op"].startswith("meshgrid") and row[NEW_TORCH]]
    assert listed and listed == {(row["world_size"], *map(row.get, keys)) for row in rows}


ON_CUDA = """
import json, checks, ranks, samples, script, torch
listed = checks.checks_of("new_ones", (2,), deep=True)
texts = []
for each in listed:
    sample = samples.sample_named("new_ones", each["inputs"])
    source = script.Script("new_ones", each["phase"], each["placements"], sample, (2,))
    texts.append(source.text(source.parts))
errors = [RuntimeError("CUDA error: device-side assert triggered"), RuntimeError("shapes differ")]
print(json.dumps([texts, torch.backends.cudnn.allow_tf32, list(map(ranks.breaks_the_gpu, errors))]))
"""


def test_a_check_for_a_gpu_is_written_without_tf32_and_the_cpu(tmp_path):
    """It is only listed and written here, which needs no GPU."""
    prelude = 'import os\nos.environ["MATRIX_DEVICE"] = "cuda"\n'
    files = {file.name: file.read_text() for file in SWEEP.glob("*.py") if file.name != "repro.py"}
    keys = {"requires": {"packages": ["expecttest"]}, "needs_group": False}
    scenario = write_scenario(tmp_path, "written", ON_CUDA, prelude, files, **keys)
    finished = run(tmp_path / "run", scenario, torch=NEW_TORCH, world_size=1)
    texts, allows_tf32, ends_the_ranks = json.loads(finished.log(finished.cells[0]).splitlines()[-1])
    assert any("device='cuda'" in text for text in texts)
    assert all("'cpu'" not in text and "allow_tf32 = False" in text for text in texts)
    assert not allows_tf32 and ends_the_ranks == [True, False]
