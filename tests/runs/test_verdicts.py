"""Real ranks that fail in every way we know of, in one real run."""

import json
import re

import psutil
import pytest
from support import PRELUDE, run, write_scenario

BUG = {"exception": "RuntimeError", "message": "the documented bug"}
HANG = {"error": {"hang": True}, "timeout": 4}
SECRET = "s3cr3t-value-77"
SELF = """\
import os, subprocess, sys, time
import torch, torch.distributed as dist, torch.multiprocessing as mp
def join(rank, world_size=2):
    os.environ["MASTER_ADDR"] = "127.0.0.1"
    os.environ["MASTER_PORT"] = "29617"
    dist.init_process_group("gloo", rank=rank, world_size=world_size)
"""
FORK_TWO = """
if __name__ == "__main__":
    children = [mp.get_context("fork").Process(target=work, args=(rank,)) for rank in range(2)]
    [child.start() for child in children]
    [child.join() for child in children]
"""
PROBE = "import subprocess; subprocess.run([sys.executable, '-c', 'import apex'])\n"
CHILD = """\
import multiprocessing
def bug(): raise RuntimeError("the documented bug")
def child(target, *args):
    process = multiprocessing.Process(target=target, args=args)
    process.start(); process.join()
    return process
"""
NO_GROUP = "import os, sys, time\nrank = int(os.environ['RANK'])\n"

SCENARIOS = {
    "correct": ("t = torch.ones(1); dist.all_reduce(t); assert t.item() == 2", {"error": BUG}),
    "no-signature": ("dist.barrier()", {}),
    "second-rank": ("if rank: raise RuntimeError('the documented bug')\ndist.barrier()", {"error": BUG}),
    "cause-after-finally": (
        """
        try:
            if rank: raise KeyError("mine")
            dist.barrier()
        finally:
            dist.destroy_process_group()
            time.sleep(0.5 * rank)
        """,
        {"error": {"pattern": "Connection (closed|reset)"}},
    ),
    "base-class-and-chain": (
        """
        class Special(RuntimeError): pass
        try: raise Special("the documented bug")
        except Special as error: raise ValueError("wrapped") from error
        """,
        {"error": BUG},
    ),
    "wrong-class": ("raise ValueError('the documented bug')", {"error": BUG}),
    "wrong-rank": ("if not rank: raise RuntimeError('the documented bug')", {"error": BUG | {"rank": 1}}),
    "only-mentioned": (
        "import warnings; warnings.warn('the documented bug'); print('RuntimeError: the documented bug')",
        {"error": BUG},
    ),
    "in-a-source-line": (
        "print('the documented bug', missing)",
        {"error": [BUG, {"output": BUG["message"]}]},
    ),
    "in-an-embedded-source-line": (
        """
        class Data(torch.utils.data.Dataset):
            def __len__(self): return 1
            def __getitem__(self, index): return ("the documented bug", missing)
        list(torch.utils.data.DataLoader(Data(), num_workers=1))
        """,
        {"error": {"message": BUG["message"]}},
    ),
    "in-a-thread": (
        """
        import threading
        def work(): raise RuntimeError("the documented bug")
        threading.Thread(target=work).start()
        """,
        {"error": BUG},
    ),
    "caught-and-printed": (
        "if rank: print('caught: the documented bug')",
        {"error": {"output": "caught: the"}},
    ),
    "caught-and-exited": (
        "try: raise RuntimeError('the documented bug')\nexcept RuntimeError: sys.exit(1)",
        {"error": BUG},
    ),
    "refused": ("raise RuntimeError('needs CUDA')", {"error": BUG, "unsupported": {"message": "needs CUDA"}}),
    "peer-sleeps-on": ("if rank: raise RuntimeError('the documented bug')\ntime.sleep(900)", {"error": BUG}),
    "segfault": (
        "import ctypes\nif rank: ctypes.string_at(0)\ndist.barrier()",
        {"error": {"signal": "SEGV"}},
    ),
    "abort": (
        "dist.all_reduce(torch.ones(64 * (rank + 1))); dist.barrier()",
        {"error": {"signal": "SIGABRT", "message": "op.preamble.length <= op.nbytes"}},
    ),
    "abort-at-teardown": (
        "import atexit; dist.barrier()\nif rank: atexit.register(os.abort)",
        {"error": BUG},
    ),
    "exit-3": ("if rank: os._exit(3)\ndist.barrier()", {"error": BUG}),
    "exit-0-too-early": ("dist.barrier()\nos._exit(0)\nassert False", {"error": BUG}),
    "exit-0-at-the-end": ("dist.barrier(); time.sleep(0.2)\nos._exit(0)", {"error": BUG}),
    "killed": ("if rank: os.kill(os.getpid(), 9)\ndist.barrier()", {"error": BUG}),
    "deadlock": ("if rank: dist.recv(torch.ones(1), 0)\nelse: time.sleep(900)", HANG),
    "holds-the-gil": (
        """
        import ctypes, signal
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        def stuck_here():
            while True: ctypes.PyDLL(None).sleep(900)
        stuck_here() if rank else dist.barrier()
        """,
        {"error": {"hang": True, "stack": "stuck_here", "rank": 1}, "timeout": 4},
    ),
    "polls": (
        """
        tries = 0
        while not os.path.exists("never"):
            tries += 1
            print(time.strftime("%H:%M:%S"), "waiting")
            time.sleep(0.05)
        """,
        HANG,
    ),
    "spins": ("if rank: dist.barrier()\nwhile not os.path.exists('never'): pass", HANG),
    "hangs-elsewhere": ("time.sleep(900)", {"error": {"hang": True, "stack": "all_reduce"}, "timeout": 4}),
    "slow-and-talking": ("n = 0\nwhile True: n += 1; print('step', n); time.sleep(0.2)", HANG),
    "slow-and-silent": ("for step in range(10**6): time.sleep(0.2)", HANG),
    "slow-collectives": ("while True: dist.all_reduce(torch.ones(1)); time.sleep(0.2)", HANG),
    "slow-counting": ("step = 0\nwhile step < 10**6: step += 1; time.sleep(0.2)", HANG),
    "slow-import": (
        "import slow; dist.barrier()",
        {"timeout": 2, "files": {"slow.py": "import time\n" + "time.sleep(0.1)\n" * 50}, "error": BUG},
    ),
    "waits-on-its-own-address": (
        "dist.init_process_group('gloo', f'tcp://127.0.0.1:{29618 + rank}', rank=rank, world_size=2)",
        {"prelude": NO_GROUP + "import torch.distributed as dist\n", **HANG},
    ),
    "fixes-its-port": (
        """
        os.environ["MASTER_PORT"] = "29617"
        import torch.distributed as dist
        dist.init_process_group("gloo"); dist.barrier(); dist.destroy_process_group()
        """,
        {"prelude": NO_GROUP, "error": BUG},
    ),
    "hard-coded-backend": (
        "import torch.distributed as d; d.init_process_group('nccl')",
        {"prelude": NO_GROUP},
    ),
    "hard-coded-size": (
        "import torch.distributed as d; d.init_process_group('gloo', rank=rank, world_size=3)",
        {"prelude": NO_GROUP, **HANG},
    ),
    "as-under-torchrun": (
        """
        import sibling
        assert __name__ == "__main__" and sibling.VALUE == 7 and sys.stdin.read() == ""
        assert sys.argv[1:] == [f"r{rank}/2", "gloo", '{"a": 1}'], sys.argv
        assert os.environ["LOCAL_RANK"] == str(rank) and os.environ["LOCAL_WORLD_SIZE"] == "2"
        assert os.listdir(os.environ["MATRIX_TMPDIR"]) == [] and os.environ["CUDA_VISIBLE_DEVICES"] == ""
        assert not [name for name in os.environ if name.startswith("RAY_")]
        assert sum(torch.utils.data.DataLoader(range(4), num_workers=2)) == 6
        dist.barrier()
        """,
        {
            "args": ["r{rank}/{world_size}", "{backend}", '{"a": 1}'],
            "files": {"sibling.py": "VALUE = 7"},
            "error": BUG,
        },
    ),
    "spawn": (
        """
        def work(rank):
            join(rank)
            if rank: raise RuntimeError("the documented bug")
            dist.barrier()
        if __name__ == "__main__":
            assert "RANK" not in os.environ
            mp.spawn(work, nprocs=2)
        """,
        {"prelude": SELF, "launch": "self", "error": BUG},
    ),
    "launcher-ignores-exception": (
        "def work(rank):\n    join(rank)\n    if rank: raise KeyError('mine')\n    dist.barrier()" + FORK_TWO,
        {"prelude": SELF, "launch": "self", "error": BUG},
    ),
    "launcher-ignores-crash": (
        "def work(rank):\n    join(rank)\n    if rank: os.kill(os.getpid(), 11)\n    dist.barrier()"
        + FORK_TWO,
        {"prelude": SELF, "launch": "self", "error": {"signal": "SIGSEGV"}},
    ),
    "launcher-passes": (
        "def work(rank):\n    join(rank)\n    dist.barrier()\n    time.sleep(0.3)" + FORK_TWO,
        {"prelude": SELF, "launch": "self", "error": BUG},
    ),
    "launcher-does-not-wait": (
        """
        import subprocess, sys
        late = "import time; time.sleep(1); raise RuntimeError('the documented bug')"
        subprocess.Popen([sys.executable, "-c", late])
        """,
        {"prelude": "", "launch": "self", "error": BUG},
    ),
    "launcher-probes-and-leaves-a-helper": (
        "def work(rank):\n    join(rank)\n    dist.barrier()\n    time.sleep(0.3)\n"
        "subprocess.run([sys.executable, '-c', 'import apex'])\n"
        "subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(900)'])" + FORK_TWO,
        {"prelude": SELF, "launch": "self", "error": {"exception": "ImportError"}},
    ),
    "helper-prints-an-error": (PROBE, {"error": {"exception": "ImportError"}}),
    "fails-after-a-helper-did": (PROBE + "raise KeyError('mine')", {"error": {"exception": "ImportError"}}),
    "dies-of-its-helper": (PROBE.replace("run(", "check_call("), {"error": {"exception": "ImportError"}}),
    "checks-an-exit-code": (CHILD + "assert child(sys.exit, 3).exitcode == 3", {"error": BUG}),
    "checks-a-childs-exception": (CHILD + "assert child(bug).exitcode == 1", {"error": BUG}),
    "checks-a-childs-crash": (CHILD + "assert child(os.abort).exitcode == -6", {"error": BUG}),
    "never-looks-at-its-child": (CHILD + "child(bug)", {"error": BUG}),
    "terminates-its-pool": (
        """
        import multiprocessing, signal
        signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
        started = multiprocessing.Barrier(3)  # Python discards what a handler raises in an at-fork hook
        with multiprocessing.Pool(2, started.wait) as pool:
            started.wait()
            assert pool.map(abs, [-1, -2]) == [1, 2]
        """,
        {"error": BUG},
    ),
    "logs-a-caught-error": (
        "try: raise RuntimeError('the documented bug')\nexcept RuntimeError: sys.excepthook(*sys.exc_info())",
        {"error": BUG},
    ),
    "signals-by-keyword": (
        "import subprocess; subprocess.Popen(['sleep', '9']).send_signal(sig=15)",
        {"error": BUG},
    ),
    "outlives-a-thread": (
        """
        import threading
        thread = threading.Thread(target=lambda: 1 / 0); thread.start(); thread.join()
        raise KeyError("mine")
        """,
        {"error": BUG},
    ),
    "unittest": (
        """
        import unittest
        class Cases(unittest.TestCase):
            def test_fine(self): pass
            def test_refused(self): dist.all_reduce(torch.ones(1, dtype=torch.int16))
        unittest.main()
        """,
        {"error": {"exception": "RuntimeError", "message": "Invalid scalar type"}},
    ),
    "unittest-subtest": (
        """
        import unittest
        class Cases(unittest.TestCase):
            @unittest.expectedFailure
            def test_known(self): raise RuntimeError("the documented bug")
            def test_sum(self):
                with self.subTest(): self.assertEqual(1, 2)
        unittest.main()
        """,
        {"error": BUG},
    ),
    "pytest": (
        "import pytest; sys.exit(pytest.main(['-p', 'no:cacheprovider', 'test_it.py']))",
        {
            "error": BUG,
            "requires": {"packages": ["pytest"]},
            "files": {"test_it.py": "def test_it(): raise RuntimeError('the documented bug')"},
        },
    ),
    "flood": (
        """
        print("first words")
        for _ in range(200): os.write(1, b"\\xff\\xfe" + b"x" * 1_000_000 + b"\\n")
        print("the needle")
        os.write(1, b"y" * 2_000_000)
        print("last words")
        """,
        {"error": {"output": "the needle"}},
    ),
    "leaves-a-daemon": (
        """
        import subprocess, tempfile
        print(tempfile.mkdtemp())
        subprocess.run("setsid sh -c 'sleep 987654 &'", shell=True)
        """,
        {"error": BUG},
    ),
    "tells-secrets": (
        """
        print(dict(os.environ))
        raise RuntimeError(f"the documented bug {os.environ['HF_TOKEN']} {os.environ['MY_API_KEY']}")
        """,
        {
            "error": BUG,
            "env": {"MY_API_KEY": SECRET[::-1], "MIRROR": "https://me:hunter2pass@host.invalid/x"},
        },
    ),
    "needs-a-tool": ("pass", {"requires": {"tools": ["no-such-program"]}}),
}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    root = tmp_path_factory.mktemp("verdicts")
    for name, (code, keys) in SCENARIOS.items():
        write_scenario(root / "scénarios à moi", name, code, **{"prelude": PRELUDE, **keys})
    return run(root / "run", root / "scénarios à moi", env={"HF_TOKEN": SECRET})


@pytest.mark.parametrize(
    ("name", "verdict", "cause"),
    [
        ("correct", "passed", None),
        ("no-signature", "passed", None),
        ("second-rank", "reproduced", {"rank": 1, "kind": "exception", "phase": "body"}),
        ("cause-after-finally", "other-failure", {"rank": 1, "exception": "KeyError"}),
        ("base-class-and-chain", "reproduced", {"exception": "ValueError"}),
        ("wrong-class", "other-failure", {"exception": "ValueError"}),
        ("wrong-rank", "other-failure", {"rank": 0}),
        ("only-mentioned", "passed", None),
        ("in-a-source-line", "other-failure", {"exception": "NameError"}),
        ("in-an-embedded-source-line", "other-failure", {"exception": "NameError"}),
        ("in-a-thread", "reproduced", {"origin": "thread"}),
        ("caught-and-printed", "reproduced", {"rank": 1, "kind": "output"}),
        ("caught-and-exited", "reproduced", {"exception": "RuntimeError"}),
        ("refused", "unsupported", {"message": "needs CUDA"}),
        ("peer-sleeps-on", "reproduced", {"rank": 1}),
        ("segfault", "reproduced", {"rank": 1, "kind": "signal", "signal": "SIGSEGV", "phase": "body"}),
        ("abort", "reproduced", {"rank": 0, "signal": "SIGABRT"}),
        ("abort-at-teardown", "other-failure", {"rank": 1, "signal": "SIGABRT", "phase": "teardown"}),
        ("exit-3", "other-failure", {"rank": 1, "kind": "exit", "message": "exited with code 3"}),
        ("exit-0-too-early", "other-failure", {"kind": "exit"}),
        ("exit-0-at-the-end", "passed", None),
        ("killed", "other-failure", {"rank": 1, "signal": "SIGKILL"}),
        ("deadlock", "reproduced", {"kind": "hang", "rank": 0}),
        ("holds-the-gil", "reproduced", {"kind": "hang", "rank": 1}),
        ("polls", "reproduced", {"kind": "hang"}),
        ("spins", "reproduced", {"kind": "hang", "rank": 0}),
        ("hangs-elsewhere", "other-failure", {"kind": "hang"}),
        ("slow-and-talking", "other-failure", {"kind": "timeout"}),
        ("slow-and-silent", "other-failure", {"kind": "timeout"}),
        ("slow-collectives", "other-failure", {"kind": "timeout"}),
        ("slow-counting", "other-failure", {"kind": "timeout"}),
        ("slow-import", "passed", None),
        ("waits-on-its-own-address", "other-failure", {"kind": "hang"}),
        ("fixes-its-port", "passed", None),
        ("hard-coded-backend", "not-applicable", None),
        ("hard-coded-size", "not-applicable", None),
        ("as-under-torchrun", "passed", None),
        ("spawn", "reproduced", {"rank": 1, "exception": "RuntimeError", "origin": "child"}),
        ("launcher-ignores-exception", "other-failure", {"rank": 1, "exception": "KeyError"}),
        ("launcher-ignores-crash", "reproduced", {"rank": 1, "signal": "SIGSEGV"}),
        ("launcher-passes", "passed", None),
        ("launcher-does-not-wait", "reproduced", {"origin": "child"}),
        ("launcher-probes-and-leaves-a-helper", "passed", None),
        ("helper-prints-an-error", "passed", None),
        ("fails-after-a-helper-did", "other-failure", {"exception": "KeyError"}),
        ("dies-of-its-helper", "reproduced", {"exception": "ModuleNotFoundError", "origin": "child"}),
        ("checks-an-exit-code", "passed", None),
        ("checks-a-childs-exception", "passed", None),
        ("checks-a-childs-crash", "passed", None),
        ("never-looks-at-its-child", "reproduced", {"origin": "child"}),
        ("terminates-its-pool", "passed", None),
        ("logs-a-caught-error", "passed", None),
        ("signals-by-keyword", "passed", None),
        ("outlives-a-thread", "other-failure", {"exception": "KeyError", "origin": "main"}),
        ("unittest", "reproduced", {"exception": "RuntimeError", "origin": "main"}),
        ("unittest-subtest", "other-failure", {"exception": "AssertionError", "message": "1 != 2"}),
        ("pytest", "reproduced", {"exception": "RuntimeError"}),
        ("flood", "reproduced", {"kind": "output"}),
        ("leaves-a-daemon", "passed", None),
        ("needs-a-tool", "untested", None),
    ],
)
def test_verdict_and_cause(finished, name, verdict, cause):
    cell = finished.cell(name)
    found = cell["cause"] and {key: cell["cause"][key] for key in cause or ["message"]}
    assert (cell["verdict"], found) == (verdict, cause), json.dumps(cell, indent=1)


def test_a_peers_connection_error_is_marked_as_an_echo(finished):
    first, second = finished.cell("second-rank")["attempts"][0]["ranks"]
    assert first["outcome"]["echo"] and not second["outcome"]["echo"]
    assert 'File "repro.py", line 6' in second["outcome"]["traceback"]
    assert "builtins.Exception" in second["outcome"]["chain"][0]["classes"]


def test_after_a_failure_the_others_are_stopped_with_their_stacks(finished):
    sleeper = finished.cell("peer-sleeps-on")["attempts"][0]["ranks"][0]
    assert "after a rank failed" in sleeper["outcome"]["message"] and "time.sleep(900)" in sleeper["stack"]


def test_a_hang_shows_who_waits_where(finished):
    cell = finished.cell("deadlock")
    assert re.search(
        r"rank 0 at repro.py:7 .*sleep.*; rank 1 at repro.py:6 .* in recv", cell["cause"]["message"]
    )
    assert all(rank["outcome"]["kind"] == "hang" for rank in cell["attempts"][0]["ranks"])
    assert "Connection" not in finished.log(cell, rank=1)


def test_reasons_name_what_the_script_hard_codes(finished):
    assert "hard-codes" in finished.cell("waits-on-its-own-address")["reason"]
    assert "nccl" in finished.cell("hard-coded-backend")["reason"]
    assert "world size 3" in finished.cell("hard-coded-size")["reason"]
    assert "no-such-program" in finished.cell("needs-a-tool")["reason"]
    assert finished.cell("correct")["attempts"][0]["initialised"] == [{"backend": "gloo", "world_size": 2}]


def test_a_flood_keeps_head_and_tail(finished):
    log = finished.log(finished.cell("flood"))
    assert len(log) < 600_000 and "first words" in log and "last words" in log and "bytes left out" in log


def test_nothing_outlives_its_cell(finished):
    assert not [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", "987654"]]
    temporary = finished.log(finished.cell("leaves-a-daemon")).split()[-1]
    assert temporary.startswith("/") and not (finished.folder / temporary).exists()


def test_secrets_reach_neither_files_nor_screen(finished):
    assert "the documented bug *** ***" in finished.cell("tells-secrets")["cause"]["message"]
    texts = [path.read_text() for path in finished.folder.rglob("*") if path.is_file()]
    everything = "".join([*texts, finished.process.stdout, finished.process.stderr])
    assert not [secret for secret in (SECRET, SECRET[::-1], "hunter2pass") if secret in everything]


def test_the_table_explains_surprises_within_100_columns(finished):
    output = finished.process.stdout
    assert finished.process.returncode == 1
    assert "finished, nothing checked" in " ".join(output.split()) and "\x1b" not in output
    assert "rank 1: exited with code 3" in output
    assert re.search(r"matrix run '.*/exit-3' --torch 2.7.1 --backend gloo --world-size 2\n", output)
    assert all(len(line) <= 100 for line in output.splitlines() if "matrix run" not in line)
