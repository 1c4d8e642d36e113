"""The conformance sweep: its size, and that it finds real bugs with no special case for them."""

import itertools
import json
from collections import defaultdict

import pytest
from support import REPOSITORY, TORCH, matrix, run


@pytest.fixture(scope="module")
def planned():
    axes = ["--torch", TORCH, "--backend", "gloo", "--world-size", 2]
    process = matrix("plan", "--tag", "sweep", *axes, "--format", "json")
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)["cells"]


def test_a_release_gets_over_a_thousand_checks_each_with_an_expectation(planned):
    checks = [cell for cell in planned if not cell["lists_checks"]]
    assert 1000 <= len(checks) <= 1200  # many more would slow down every qualification
    assert {cell["expected"] for cell in checks} == {"passed", "reproduced", "unsupported"}


def test_the_training_recipes_cover_every_pair_of_values(planned):
    rows = [cell["params"] for cell in planned if cell["scenario"] == "sweep-training/recipes"]
    values = {axis: {row[axis] for row in rows} for axis in rows[0]}
    assert values["call"] >= {"ddp", "fsdp", "fsdp2", "hsdp", "tensor_parallel", "pipeline"}
    for one, other in itertools.combinations(values, 2):
        assert {(row[one], row[other]) for row in rows} == set(itertools.product(values[one], values[other]))


@pytest.mark.parametrize("scenario", ["sweep-collectives", "sweep-p2p"])
def test_each_call_that_takes_tensors_meets_every_value(planned, scenario):
    rows = [c["params"] for c in planned if c["scenario"] == scenario and c["params"]["dtype"] != "none"]
    for axis in {"op", "dtype", "layout", "group"} & set(rows[0]):
        met = defaultdict(set)
        for row in rows:
            if row[axis] != "none":
                met[row["call"]].add(row[axis])
        assert len({frozenset(values) for values in met.values()}) == 1, axis


@pytest.mark.parametrize(("name", "copies"), [("ranks.py", 5), ("tensors.py", 2)])
def test_the_folders_keep_the_same_copy_of_shared_code(name, copies):
    texts = [path.read_text() for path in REPOSITORY.glob(f"scenarios/sweep-*/{name}")]
    assert texts == texts[:1] * copies


def test_a_real_slice_tells_wrong_answers_from_refusals(tmp_path):
    narrowed = [
        "call=reduce_scatter_tensor,all_reduce,gather,broadcast",
        "op=AVG,none",
        "dtype=float32",
        "layout=contiguous,transposed,column",
        "mode=sync",
        "group=world",
    ]
    finished = run(tmp_path / "run", "sweep-collectives", *(f"--param={each}" for each in narrowed))
    cells = {(cell["params"]["call"], cell["params"]["layout"]): cell for cell in finished.cells}
    assert {key: cell["verdict"] for key, cell in cells.items()} == {
        ("reduce_scatter_tensor", "contiguous"): "reproduced",
        ("all_reduce", "contiguous"): "unsupported",
        ("gather", "contiguous"): "passed",
        ("gather", "transposed"): "reproduced",
        ("gather", "column"): "reproduced",
        ("broadcast", "contiguous"): "passed",
        ("broadcast", "transposed"): "passed",
        ("broadcast", "column"): "reproduced",
    }
    assert finished.process.returncode == 0, finished.process.stdout

    message = cells["reduce_scatter_tensor", "contiguous"]["cause"]["message"]
    got, average = map(json.loads, message.partition("the result is ")[2].split(", not "))
    assert got == [2 * value for value in average]
