"""Go needs evidence: jobs that break, do nothing or are merely unlucky, qualified on real releases."""

import json

import pytest
from support import OLD_TORCH, PRELUDE, TORCH, matrix, run, write_scenario

pytestmark = pytest.mark.slow

NO_GROUP = "import os, sys, torch\n"
# For jobs that are repeated in new interpreters, where importing torch is nearly all that an attempt costs.
NO_TORCH = {"prelude": "import sys\n", "needs_group": False}
# The number of this attempt on this torch, kept outside the attempt's folder.
COUNTS = f"""
from importlib.metadata import version
new = version("torch").startswith('{TORCH}')
with open(sys.argv[1] + version("torch"), "a") as counter:
    attempt = counter.tell() + counter.write("x")
"""
RACE = {"error": {"message": "rare race"}, "affects": [{"torch": TORCH, "intermittent": True}]}
KNOWN = {"error": {"message": "known bug"}}
JOBS = {
    "healthy": ("dist.barrier()", {}),
    "unchanged-bug": ("raise RuntimeError('known bug')", KNOWN),
    "one-blip": ("if new and attempt == 1: raise ConnectionError('one network blip')", NO_TORCH),
    "flaky-on-both": ("assert attempt % 3 != 1", NO_TORCH),
    "flaky-then-always": (
        "assert not new, 'loss is wrong'\nif attempt == 1: raise ConnectionError('one network blip')",
        NO_TORCH,
    ),
    "intermittent": ("if new: raise RuntimeError('rare race')", RACE),
    "intermittent-broken": ("if new: os.abort()", RACE | {"prelude": NO_GROUP}),
    "refusal-then-crash": (
        "if new: os.kill(os.getpid(), 11)\nraise RuntimeError('no can do')",
        {"unsupported": {"message": "no can do"}},
    ),
    "bug-then-import-error": (
        "if new: import torch.distributed.gone_api\nraise RuntimeError('known bug')",
        KNOWN | {"prelude": NO_GROUP},
    ),
    "leaves-without-gpus": ("print('this job wants two GPUs')\nsys.exit()", {"prelude": NO_GROUP}),
    "needs-no-group": ("pass", {"prelude": NO_GROUP, "needs_group": False}),
    "tests-that-nobody-runs": ("def test_sum(): assert not new", {}),
    "tests-all-skipped": (
        """
        import unittest
        class Cases(unittest.TestCase):
            @unittest.skip("no GPU")
            def test_it(self): pass
        unittest.main(argv=["job"])
        """,
        {},
    ),
    "failed-test-ignored": (
        """
        import unittest
        class Cases(unittest.TestCase):
            def test_it(self): assert not new
        unittest.main(argv=["job"], exit=False)
        """,
        {},
    ),
    "tests-that-it-calls": ("def test_sum(): pass\ntest_sum()", {}),
    "backend-lost": (
        "torch.distributed.init_process_group('nccl' if new else 'gloo')",
        {"prelude": NO_GROUP},
    ),
}


@pytest.fixture(scope="module")
def qualified(tmp_path_factory):
    root = tmp_path_factory.mktemp("gate")
    for name, (code, keys) in JOBS.items():
        prelude = keys.get("prelude", PRELUDE) + COUNTS
        write_scenario(root / "jobs", name, code, args=[str(root / name)], **keys | {"prelude": prelude})
    sides = ["--from", OLD_TORCH, "--to", TORCH]
    finished = run(root / "run", root / "jobs", *sides, command="qualify", torch=None, world_size=1)
    return finished, json.loads((finished.folder / "qualification.json").read_text())


@pytest.mark.parametrize(
    ("name", "effect", "said"),
    [
        ("healthy", None, ""),
        ("unchanged-bug", None, ""),
        ("one-blip", None, ""),
        ("flaky-on-both", None, ""),
        ("needs-no-group", None, ""),
        ("tests-that-it-calls", None, ""),
        ("intermittent", "go", "does not gate"),
        (
            "flaky-then-always",
            "no-go",
            f"10 of 10 attempts on torch {TORCH}, against 1 of 10 on torch {OLD_TORCH}",
        ),
        ("intermittent-broken", "no-go", "SIGABRT"),
        ("refusal-then-crash", "no-go", "SIGSEGV"),
        ("bug-then-import-error", "incomplete", "gone_api"),
        ("leaves-without-gpus", "incomplete", "'this job wants two GPUs'"),
        ("tests-that-nobody-runs", "incomplete", "(test_sum) and nothing runs them"),
        ("tests-all-skipped", "incomplete", "skipped"),
        ("failed-test-ignored", "incomplete", "a test failed"),
        ("backend-lost", "incomplete", "did not run on the target"),
    ],
)
def test_what_each_job_makes_of_the_decision(qualified, name, effect, said):
    changes = [change for change in qualified[1]["changes"] if change["scenario"] == name]
    assert [(change["effect"], said in change["detail"]) for change in changes] == [(effect, True)] * bool(
        effect
    ), changes


def test_only_what_is_in_doubt_is_repeated_and_noise_is_told(qualified):
    finished, decided = qualified
    attempts = {name: len(finished.cell(name, torch=TORCH)["attempts"]) for name in JOBS}
    assert (attempts["healthy"], attempts["unchanged-bug"], attempts["one-blip"]) == (1, 1, 10)
    assert any("one-blip" in warning and "one network blip" in warning for warning in decided["warnings"])
    assert finished.process.returncode == 1


def test_a_bare_script_that_needs_no_group_can_say_so(tmp_path):
    (tmp_path / "job.py").write_text("print('nothing to do')")
    arguments = ["qualify", "job.py", "--from", TORCH, "--to", TORCH, "--backend", "gloo", "--world-size", 1]
    refused = matrix(*arguments, cwd=tmp_path, ray=False)
    assert refused.returncode == 3 and "--no-group" in refused.stdout
    assert matrix(*arguments, "--no-group", cwd=tmp_path, ray=False).returncode == 0
    assert matrix("new", "job.py", "--no-group", cwd=tmp_path).returncode == 0
    assert "needs_group: false" in (tmp_path / "job" / "scenario.yaml").read_text()
