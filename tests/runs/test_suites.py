"""A pytest suite, or any program that reports checks: each is a cell, and a bad one costs only itself."""

import json
import re
import shlex

import pytest
from support import OLD_TORCH, TORCH, matrix, run, write_files, write_jobs, write_scenario

CONFTEST = """
import pytest, torch, torch.distributed as dist

@pytest.fixture(scope="session")
def rank():
    dist.init_process_group("gloo")
    yield dist.get_rank()
    (kept := dist.barrier(async_op=True)).wait()
    dist.destroy_process_group()

@pytest.fixture
def total(rank):
    def total(number):
        dist.all_reduce(value := torch.tensor(number))
        return value.item()
    return total
"""
ON_EVERY_RANK = """
import os, time, pytest

def test_first(total): assert total(1) == 2
def test_fails_everywhere(total): print("about to fail"); assert total(1) == 3
def test_fails_on_one_rank(rank, total): assert rank == 0, "not me"; total(100)
def test_after_that(total): assert total(2) == 4
def test_crashes(rank, total): rank and os.abort(); total(1)
def test_hangs(rank, total): rank and time.sleep(9999); total(1)
@pytest.mark.parametrize("shape", ["2,3"])
def test_last(total, shape): assert total(3) == 6
@pytest.mark.skip(reason="needs a GPU")
def test_skipped(): pass
@pytest.mark.xfail(reason="known")
def test_expected_to_fail(): assert False
"""
MIXED = """
import os, pytest, torch.distributed as dist, torch.multiprocessing as mp

def work(rank, fails):
    dist.init_process_group("gloo", "tcp://127.0.0.1:29741", rank=rank, world_size=3)
    assert rank != fails, "told to fail"
    (kept := dist.barrier(async_op=True)).wait()
    dist.destroy_process_group()

def spawn(fails=None): mp.start_processes(work, (fails,), nprocs=3, start_method="fork")
def test_needs_no_group(): pass
def test_spawns(): spawn(); assert not {"MASTER_ADDR", "RANK", "WORLD_SIZE"} & {*os.environ}
def test_a_child_fails(): spawn(2)
def test_expects_a_child_to_fail():
    with pytest.raises(mp.ProcessRaisedException): spawn(0)
def test_on_every_rank(total): assert total(1) == 2
"""
UPGRADE = f"""
import pytest, torch
NEW = torch.__version__.startswith("{TORCH}")
def test_steady(): pass
def test_breaks(): assert not NEW
def test_is_fixed(): assert NEW
def test_fails_on_both(): assert False
@pytest.mark.skipif(NEW, reason="gave up")
def test_only_the_target_skips(): pass
@pytest.mark.skip
def test_both_skip(): pass
if NEW:
    def test_is_new(): pass
"""
PROJECT = {
    "conftest.py": CONFTEST,
    "ranks/test_ranks.py": ON_EVERY_RANK,
    "ranks/test_broken.py": "import nowhere",
    "mixed/test_mixed.py": MIXED,
    "bad/conftest.py": "import absent",
    "upgrade/test_upgrade.py": UPGRADE,
    "upgrade/test_import.py": f"import torch\nassert torch.__version__ < '{TORCH}'\ndef test_inside(): pass",
    "empty/notes.txt": "",
}
REPORTS_CHECKS = """
import json
def tell(**line):
    with open(os.environ["MATRIX_RESULTS"], "a") as file:
        print(json.dumps(line), file=file)
done = json.load(open(os.environ["MATRIX_CHECKS"]))["done"]
checks = [{"op": op} for op in ("sum", "max", "min", "avg") if {"op": op} not in done]
tell(checks=checks)
tell(metric="loss", step=1, value=0.5)
for check in checks:
    tell(start=check)
    assert (check["op"], rank) != ("max", 1), "the bug"
    dist.barrier()
    error = {"error": {"exception": "ValueError", "message": "off"}}
    tell(end=check, **(error if check["op"] == "min" else {}))
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("suite"), PROJECT)


@pytest.fixture(scope="module")
def suites(tmp_path_factory, project):
    folder = tmp_path_factory.mktemp("suites")
    write_jobs(
        project,
        folder / "s",
        {name: {"pytest": name, "timeout": 6} for name in ("ranks", "mixed", "bad", "empty")},
    )
    write_scenario(folder / "s", "script", REPORTS_CHECKS, error="the bug")
    return run(folder / "run", folder / "s")


def by_test(finished, scenario, **axes):
    cells = [c for c in finished.cells if c["scenario"] == scenario and axes.items() <= c.items()]
    return {cell["params"]["test"].rpartition("::")[2]: cell for cell in cells}


@pytest.mark.slow
def test_each_test_on_every_rank_gets_its_own_verdict(suites):
    tests = by_test(suites, "ranks")
    assert {name: cell["verdict"] for name, cell in tests.items()} == {
        **dict.fromkeys(["test_first", "test_after_that", "test_last[2,3]"], "passed"),
        **dict.fromkeys(["test_fails_everywhere", "test_fails_on_one_rank", "test_crashes"], "other-failure"),
        **dict.fromkeys(["test_hangs", "ranks/test_broken.py"], "other-failure"),
        **dict.fromkeys(["test_skipped", "test_expected_to_fail"], "untested"),
    }
    causes = {name: cell["cause"] for name, cell in tests.items()}
    assert "assert 2 == 3" in causes["test_fails_everywhere"]["traceback"]
    assert "about to fail" in suites.log(tests["test_fails_everywhere"])
    assert [causes[name]["rank"] for name in ("test_fails_on_one_rank", "test_crashes", "test_hangs")] == [
        1
    ] * 3
    assert (causes["test_crashes"]["signal"], causes["test_hangs"]["kind"]) == ("SIGABRT", "hang")
    assert (
        causes["ranks/test_broken.py"]["message"]
        == "collection error: ModuleNotFoundError: No module named 'nowhere'"
    )
    assert tests["test_skipped"]["reason"] == "skipped: needs a GPU"


@pytest.mark.slow
def test_one_suite_may_have_all_three_kinds_of_test(suites):
    tests = by_test(suites, "mixed")
    assert {name: (cell["verdict"], cell["attempts"][0]["launch"]) for name, cell in tests.items()} == {
        "test_needs_no_group": ("passed", "ranks"),
        "test_spawns": ("passed", "self"),
        "test_a_child_fails": ("other-failure", "self"),
        "test_expects_a_child_to_fail": ("passed", "self"),
        "test_on_every_rank": ("passed", "ranks"),
    }
    cause = tests["test_a_child_fails"]["cause"]
    assert (cause["rank"], cause["exception"], cause["message"][:12]) == (2, "AssertionError", "told to fail")


@pytest.mark.slow
def test_a_suite_that_gets_to_no_test_fails_as_a_whole(suites):
    assert "No module named 'absent'" in suites.cell("bad")["cause"]["message"]
    assert "no tests ran" in suites.cell("empty")["cause"]["message"]


@pytest.mark.slow
def test_any_script_can_report_checks(suites):
    assert [(c["params"], c["verdict"]) for c in suites.cells if c["scenario"] == "script"] == [
        ({"op": "sum"}, "passed"),
        ({"op": "max"}, "reproduced"),
        ({"op": "min"}, "other-failure"),
        ({"op": "avg"}, "passed"),
    ]


@pytest.mark.slow
def test_a_resumed_suite_keeps_its_tests(suites):
    before = suites.cells
    resumed = matrix("run", "--resume", "--out", suites.folder)
    assert "; 0 left" in resumed.stderr and suites.cells == before


@pytest.fixture(scope="module")
def qualified(tmp_path_factory, project):
    sides = ["--from", OLD_TORCH, "--to", TORCH, "--pytest", "upgrade"]
    return run(
        tmp_path_factory.mktemp("q") / "run", *sides, command="qualify", torch=None, world_size=1, cwd=project
    )


def changes_in(folder):
    stored = json.loads((folder / "qualification.json").read_text())
    return {c["params"]["test"].rpartition("::")[2]: (c["change"], c["effect"]) for c in stored["changes"]}


def test_an_upgrade_is_decided_test_by_test(qualified):
    assert qualified.process.returncode == 1
    assert changes_in(qualified.folder) == {
        "test_breaks": ("regression", "no-go"),
        "upgrade/test_import.py": ("regression", "no-go"),
        "test_is_fixed": ("fix", "go"),
        "test_fails_on_both": ("unjudged", "incomplete"),
        "test_only_the_target_skips": ("unjudged", "incomplete"),
    }
    tests = by_test(qualified, "upgrade", torch=TORCH)
    assert [len(tests[name]["attempts"]) for name in ("test_breaks", "test_fails_on_both")] == [5, 1]


def test_a_waiver_accepts_one_test(qualified, tmp_path):
    tests = [
        f"upgrade/test_upgrade.py::test_{name}"
        for name in ("only_the_target_skips", "fails_on_both", "breaks")
    ]
    for count, code in enumerate([1, 1, 3, 3, 0]):
        named = ["upgrade/test_import.py", *reversed(tests)][:count]
        waivers = [{"scenario": "upgrade", "params": {"test": name}, "reason": "known"} for name in named]
        (tmp_path / "w.yaml").write_text(json.dumps(waivers))
        sides = [qualified.folder] * 2 + ["--from", OLD_TORCH, "--to", TORCH]
        assert matrix("compare", *sides, "--waivers", "w.yaml", cwd=tmp_path).returncode == code


@pytest.mark.slow
def test_the_rerun_command_runs_that_test_alone(qualified, project, tmp_path):
    shown = matrix("report", qualified.folder).stdout
    again = shlex.split(re.search(r"matrix run (.*test_breaks)", shown)[1])
    rerun = matrix("run", *again, "--out", tmp_path, cwd=project)
    (cell,) = json.loads((tmp_path / "results.json").read_text())["cells"]
    wanted = by_test(qualified, "upgrade", torch=TORCH)["test_breaks"]
    assert (rerun.returncode, cell["id"], cell["cause"]["message"]) == (
        1,
        wanted["id"],
        wanted["cause"]["message"],
    )
