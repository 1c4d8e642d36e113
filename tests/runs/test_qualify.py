"""qualify, compare and bisect on real releases."""

import json

import pytest
from support import OLD_TORCH, TORCH, matrix, run, write_scenario

IS_OLD = f"torch.__version__.startswith('{OLD_TORCH}')"


def decision(folder):
    return json.loads((folder / "qualification.json").read_text())


@pytest.fixture(scope="module")
def qualified(tmp_path_factory):
    root = tmp_path_factory.mktemp("qualify")
    variants = {"around": {"role": "workaround", "args": ["--around"]}}
    code = f"dist.barrier(); assert {IS_OLD} or sys.argv[1:], 'broke'"
    write_scenario(root, "breaks", code, error={"message": "broke"}, variants=variants)
    scenarios = [root / "breaks", "gloo-reduce-scatter-missing", "leaf-all-gather"]
    arguments = [
        "qualify",
        *scenarios,
        "--from",
        OLD_TORCH,
        "--to",
        TORCH,
        "--world-size",
        2,
        "--out",
        root / "run",
    ]
    return root / "run", matrix(*arguments, env={"CUDA_VISIBLE_DEVICES": ""})


def test_a_regression_is_named_confirmed_fresh_and_blocks(qualified):
    folder, process = qualified
    decided = decision(folder)
    assert (process.returncode, decided["decision"]) == (1, "no-go")
    changes = {change["scenario"]: change["change"] for change in decided["changes"]}
    assert changes == {"breaks": "regression", "gloo-reduce-scatter-missing": "fix"}
    for cell in json.loads((folder / "results.json").read_text())["cells"]:
        confirmed = any(attempt["fresh"] for attempt in cell["attempts"])
        assert confirmed == (cell["scenario"] in changes and cell["backend"] == "gloo")
    for text in (
        "no-go (gloo on CPU only)",
        "Workaround: breaks/around, which passed",
        "Bugs still there",
        "nccl",
    ):
        assert text in process.stdout


def test_compare_decides_the_same_and_takes_waivers(qualified, tmp_path):
    folder, _ = qualified
    arguments = ["compare", folder, folder, "--from", OLD_TORCH, "--to", TORCH, "--out", tmp_path]
    assert matrix(*arguments).returncode == 1 and decision(tmp_path) == decision(folder)
    (tmp_path / "waivers.yaml").write_text("- {scenario: breaks, reason: we do not use it}")
    waived = matrix(*arguments[:-1], tmp_path / "again", "--waivers", tmp_path / "waivers.yaml")
    assert waived.returncode == 0 and "we do not use it" in waived.stdout
    assert "--from" in matrix("compare", folder, folder).stderr


def test_a_torch_against_itself_runs_twice_and_a_named_backend_must_run(tmp_path):
    sides = ["leaf-all-gather", "--from", TORCH, "--to", TORCH]
    options = {"command": "qualify", "torch": None, "env": {"CUDA_VISIBLE_DEVICES": ""}}
    finished = run(tmp_path, *sides, backend="gloo,nccl", **options)
    assert len({cell["id"] for cell in finished.cells if cell["attempts"]}) == 2
    assert finished.process.returncode == 3
    assert [(c["backend"], c["change"]) for c in decision(tmp_path)["changes"]] == [("nccl", "unjudged")]


def test_bisect_looks_between_ends_that_agree_and_steps_over_what_it_cannot_judge(tmp_path):
    states = {"a": "good", "b": "bad", "c": "broken", "d": "good"}
    labels = [{"label": label, "version": TORCH, "env": {"STATE": state}} for label, state in states.items()]
    (tmp_path / "config.yaml").write_text(json.dumps({"torch": labels}))
    code = "assert {'good': True, 'bad': False}[os.environ['STATE']], 'the bug'"
    folder = write_scenario(tmp_path, "s", code, error={"exception": "AssertionError"})
    options = {"command": "bisect", "torch": None, "world_size": 1}
    finished = run(tmp_path / "run", folder, "--config", tmp_path / "config.yaml", **options)
    boundaries = json.loads((finished.folder / "bisect.json").read_text())["boundaries"]
    assert [(b["before"], b["after"], b["from"], b["to"], b["skipped"]) for b in boundaries] == [
        ("a", "b", "passed", "reproduced", []),
        ("b", "d", "reproduced", "passed", ["c"]),
    ]
    assert finished.process.returncode == 0
