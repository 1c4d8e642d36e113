"""Forked ranks must behave as new interpreters do, and repeats must never hide a failure."""

import pytest
from support import OLD_TORCH, PRELUDE, TORCH, run, write_scenario

pytestmark = pytest.mark.slow

MUST_PASS = {"affects": []}
COUNTING = """
def attempt_number():
    number = [len(os.listdir(sys.argv[1]))]
    dist.broadcast_object_list(number)
    if rank == 0: open(os.path.join(sys.argv[1], str(number[0])), "w").close()
    dist.barrier()
    return number[0]
"""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("forking")


@pytest.fixture(scope="module")
def finished(root):
    def add(name, code, **keys):
        write_scenario(root / "scenarios", name, code, **MUST_PASS | keys)

    def counter(name):
        (root / name).mkdir()
        return [str(root / name)]

    add(
        "isolated",
        """
        assert not hasattr(torch, "was_here") and not os.path.exists("litter")
        dist.barrier()
        torch.was_here = open("litter", "w")
        """,
    )
    add(
        "random",
        """
        import random, numpy
        seen = [None] * world_size
        dist.all_gather_object(seen, (torch.rand(4).tolist(), random.random(), numpy.random.rand()))
        assert all(mine != theirs for mine, theirs in zip(*seen)), seen
        """,
    )
    add(
        "orderly-exit",
        """
        import atexit, ctypes, threading
        atexit.register(print, "from atexit")
        threading.Thread(target=lambda: (time.sleep(0.3), print("from a thread"))).start()
        ctypes.CDLL(None).printf(b"from C")
        left_open = open(sys.argv[1], "a"); left_open.write("flushed")
        """,
        args=[str(root / "left-open")],
    )
    reads_at_import = "assert torch.get_num_threads() == 2 or os.cpu_count() == 1"
    add("env-before-import", reads_at_import, env={"OMP_NUM_THREADS": "2"})
    add(
        "sets-env-itself",
        reads_at_import,
        prelude="import os; os.environ['OMP_NUM_THREADS'] = '2'\n" + PRELUDE,
    )
    add("env-by-rank", "assert os.environ['MINE'] == str(rank)", env={"MINE": "{rank}"})
    add(
        "heavy",
        "torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))(torch.ones(2)); dist.barrier()",
    )
    add(
        "import-fails",
        "import torch.distributed.pipelining",
        error={"exception": "ModuleNotFoundError"},
        affects=[{"torch": OLD_TORCH}],
    )
    add(
        "forgets-an-import",
        "torch.optim.SGD; dist.checkpoint.save",
        error={"exception": "AttributeError"},
        affects=[{}],
    )
    add(
        "only-at-real-teardown",
        "class Fuse:\n    def __del__(self, abort=os.abort): abort()\ndist.barrier(); fuse = Fuse()",
        error={"signal": "SIGABRT"},
        affects=[{}],
        requires={"torch": TORCH},
    )
    add(
        "fails-once",
        COUNTING + "assert attempt_number() != 0, 'boom'",
        args=counter("once"),
        error={"message": "boom"},
        requires={"torch": TORCH},
    )
    add(
        "kills-its-template",
        COUNTING + "if attempt_number() == 0 and rank == 0: os.kill(os.getppid(), 9); time.sleep(900)",
        args=counter("killer"),
        env={"A_TEMPLATE": "of its own"},
        requires={"torch": TORCH},
    )
    add("with-a-package", "import toolz", requires={"packages": ["toolz==0.12.1"]})
    add("without-it", "import importlib.util; assert importlib.util.find_spec('toolz') is None")
    add(
        "bytecode-is-kept",
        """
        import importlib.util
        assert not sys.dont_write_bytecode
        with open(importlib.util.cache_from_source(torch.__file__), "rb") as cached:
            assert int.from_bytes(cached.read(12)[8:], "little") == int(os.path.getmtime(torch.__file__))
        """,
    )
    arguments, site = [root / "scenarios", "--repeat", 2], {"PYTHONDONTWRITEBYTECODE": "1"}
    return run(root / "run", *arguments, torch=f"{OLD_TORCH},{TORCH}", env=site)


@pytest.mark.parametrize("torch", [OLD_TORCH, TORCH])
@pytest.mark.parametrize(
    ("name", "fresh"),
    [
        ("isolated", False),
        ("random", False),
        ("orderly-exit", False),
        ("env-before-import", False),
        ("heavy", False),
        ("with-a-package", False),
        ("without-it", False),
        ("bytecode-is-kept", False),
        ("sets-env-itself", True),
        ("env-by-rank", True),
    ],
)
def test_passes_at_every_attempt(finished, name, fresh, torch):
    cell = finished.cell(name, torch=torch)
    assert [(a["verdict"], a["fresh"]) for a in cell["attempts"]] == [("passed", fresh)] * 2, cell["cause"]
    assert cell["torch_version"].startswith(torch) and cell["build"]["source"] == "conda"


def test_a_quick_exit_finishes_what_a_script_relies_on(finished, root):
    log = finished.log(finished.cell("orderly-exit", torch=TORCH))
    assert "from a thread" in log and "from atexit" in log and "from C" in log
    assert (root / "left-open").read_text() == "flushed" * 8


def test_preloading_hides_no_error(finished):
    assert finished.cell("import-fails", torch=OLD_TORCH)["verdict"] == "reproduced"
    assert finished.cell("import-fails", torch=TORCH)["verdict"] == "passed"
    attempts = finished.cell("forgets-an-import", torch=TORCH)["attempts"]
    assert [(a["verdict"], a["fresh"]) for a in attempts] == [("reproduced", False)] * 2


def test_a_contradiction_is_confirmed_fresh_and_the_disagreement_shown(finished):
    cell = finished.cell("only-at-real-teardown", torch=TORCH)
    assert [a["fresh"] for a in cell["attempts"]] == [False, False, True]
    assert (cell["verdict"], cell["cause"]["phase"]) == ("reproduced", "teardown")
    assert "Attempts disagree in only-at-real-teardown" in finished.process.stdout


def test_a_failure_is_never_retried_into_a_pass(finished):
    cell = finished.cell("fails-once", torch=TORCH)
    assert [a["verdict"] for a in cell["attempts"]] == ["reproduced", "passed", "passed"]
    assert cell["verdict"] == "flaky" and "flaky 1 of 3" in finished.process.stdout
    assert finished.process.returncode == 1


def test_a_fault_of_ours_is_retried(finished):
    cell = finished.cell("kills-its-template", torch=TORCH)
    assert cell["verdict"] == "passed" and "tried again" in cell["notes"][0]
