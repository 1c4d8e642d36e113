"""Hung or only slow, judged on real ranks by the threads that do the work."""

import itertools
import json
from dataclasses import replace

import pytest
from doubles import run_without_ray
from support import OLD_TORCH, TORCH, run, write_scenario

from matrix.core.observation import StopReason
from matrix.rankside.in_rank.sampler import _Novelty
from matrix.spec.programs import Program
from matrix.supervision.in_driver.clock import Clock
from matrix.supervision.orders import Heartbeat

pytestmark = pytest.mark.slow

DEADLOCK = "\nif rank == 0: dist.recv(torch.ones(1), 1)\ndist.barrier()"
WATCHES = "while True: samples.append(os.getloadavg()); time.sleep(0.2)"
TALKS = "while True: samples.append(0); print('sample', len(samples)); time.sleep(0.2)"
COUNTS = "for tick in range(10**6): time.sleep(0.2)"


def monitor(body, kind="threading.Thread", daemon=True):
    return (
        f"import multiprocessing, threading\nsamples = []\ndef monitor():\n    {body}\n"
        f"{kind}(target=monitor, daemon={daemon}).start()"
    )


HANGS = {
    "monitor-thread": monitor(WATCHES) + DEADLOCK,
    "monitor-that-prints": monitor(TALKS) + DEADLOCK,
    "monitor-that-is-no-daemon": monitor(COUNTS, daemon=False) + DEADLOCK,
    "monitor-process": monitor(TALKS, "multiprocessing.Process") + DEADLOCK,
    "monitor-beside-a-poll": monitor(COUNTS) + "\nwhile not os.path.exists('never'): time.sleep(0.05)",
    "monitor-beside-a-joined-thread": monitor(COUNTS, daemon=False)
    + "\nwork = threading.Thread(target=dist.recv, args=(torch.ones(1), 1 - rank))"
    + "\nwork.start(); work.join()",
    "monitor-that-died": monitor("raise OSError('no sensor')") + DEADLOCK,
    "heartbeat-collectives": "side = dist.new_group()\n"
    + monitor("while True: dist.barrier(side); time.sleep(0.2)")
    + DEADLOCK,
    "poller-that-counts-its-tries": """
        class Poller:
            tries = 0
            def ready(self): return os.path.exists("never")
            def wait(self): self.tries += 1; time.sleep(0.05)
        poller = Poller()
        while not poller.ready(): poller.wait()
        """,
    "spins-and-counts": "spins = 0\nwhile not os.path.exists('never'): spins += 1",
    "polls-a-queue": """
        import queue
        empty = queue.Queue()
        while True:
            try: item = empty.get(timeout=0.1); break
            except queue.Empty: pass
        """,
    "polls-natively": "dist.FileStore(os.environ['MATRIX_TMPDIR'] + '/store', 2).get('never')",
    "reads-for-ever": "os.read(os.pipe()[0], 1)",
    "sleeps-in-a-loop": "while True: time.sleep(0.1)",
}
# Each would end in the long run, but not within the limit.
SLOW = {
    "comprehension": "[time.sleep(0.1) for _ in range(900)]",
    "trainer-loop": """
        class Trainer:
            def __init__(self): self.state = {"step": 0}
            def done(self): return self.state["step"] >= 900
            def step(self): time.sleep(0.1); self.state["step"] += 1
        trainer = Trainer()
        while not trainer.done(): trainer.step()
        """,
    "generator": """
        def batches():
            for index in range(900): time.sleep(0.1); yield index
        left = batches()
        while next(left, None) is not None: pass
        """,
    "iterator": """
        class Batches:
            taken = 0
            def __next__(self): time.sleep(0.1); self.taken += 1; return self.taken < 900
        batches = Batches()
        while next(batches): pass
        """,
    "mapped": "def work(item): os.system('sleep 0.1')\nlist(map(work, range(900)))",
    "busy-loop": "x = 0\nwhile True: x = (x * 31 + 1) % 1000003",
    "busy-until-a-deadline": """
        def over(end=time.time() + 90): return time.time() > end
        while not over(): pass
        """,
    "call-that-holds-the-gil": "if rank: sum(range(10**11))\ndist.barrier()",
    "call-right-after-an-import": "import slow\nif rank: sum(range(10**11))\ndist.barrier()",
    "call-that-frees-the-gil": "import hashlib\nhashlib.pbkdf2_hmac('sha256', b'', b'', 10**9)",
    "one-sleep": "if rank: time.sleep(11)\ndist.barrier()",
    "joined-daemon-thread": """
        import threading
        def work():
            for step in range(900): time.sleep(0.1)
        worker = threading.Thread(target=work, daemon=True)
        worker.start(); worker.join()
        """,
    "thread-pool": """
        from concurrent.futures import ThreadPoolExecutor
        ThreadPoolExecutor().submit(lambda: [time.sleep(0.1) for _ in range(900)]).result()
        """,
    "process-pool": """
        import multiprocessing
        def work(item): time.sleep(0.1)
        with multiprocessing.Pool(1) as pool: pool.map(work, range(900))
        """,
    "reads-a-trickle": """
        import subprocess
        feeder = subprocess.Popen(["sh", "-c", "while echo; do sleep 0.2; done"], stdout=subprocess.PIPE)
        feeder.stdout.read()
        """,
    "reads-a-slow-socket": """
        import socket, subprocess
        ours, theirs = socket.socketpair()
        subprocess.Popen(["sh", "-c", "while echo; do sleep 0.2; done"], stdout=theirs)
        ours.recv(1000, socket.MSG_WAITALL)
        """,
    "another-program": "import subprocess\nsubprocess.run(['sha256sum', '/dev/zero'])",
}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    root = tmp_path_factory.mktemp("hangs")
    files = {"slow.py": "import time; time.sleep(0.6)"}
    for name, code in (HANGS | SLOW).items():
        # A second rank that does the same would only give a slow one a second chance to show progress.
        keys = {"requires": {"world_size": 2 if name in HANGS or "rank" in code else 1}, "timeout": 3}
        write_scenario(root / "scenarios", name, code, files=files, error={"hang": True}, **keys)
    return run(root / "run", root / "scenarios", world_size="1,2")


@pytest.mark.parametrize("name", [*HANGS, *SLOW])
def test_hung_or_slow(finished, name):
    (cell,) = (cell for cell in finished.cells if cell["scenario"] == name and cell["attempts"])
    found = {(attempt["verdict"], (attempt["cause"] or {}).get("kind")) for attempt in cell["attempts"]}
    wanted = ("reproduced", "hang") if name in HANGS else ("other-failure", "timeout")
    assert found == {wanted}, json.dumps(cell, indent=1)
    assert all(attempt["seconds"] < 500 for attempt in cell["attempts"])  # imports get 600 s for free


def test_a_job_with_no_time_limit_may_wait_in_a_read_for_longer_than_it_may_be_quiet(tmp_path, monkeypatch):
    code = """
        import subprocess
        if rank == 0:
            os.mkfifo("data")
            subprocess.Popen("(sleep 7; echo x) > data", shell=True)
            assert open("data").read() == "x\\n"
        dist.barrier()
        """
    monkeypatch.setattr(Program, "quiet_seconds", 3.0)
    folder = write_scenario(tmp_path, "reads", code, project=".")
    axes = {"torch": (TORCH,), "backends": ("gloo",), "world_sizes": ("2",)}
    assert run_without_ray(scenarios=[str(folder)], out=str(tmp_path / "run"), **axes).exit_code() == 0


@pytest.mark.quick
def test_the_end_of_a_long_read_is_progress_whatever_follows_it():
    clock, still = Clock(1000, quiet_seconds=10), Heartbeat(False, False, False, 0, 0, ())
    beats = [replace(still, reads=True)] * 30 + [still] * 30
    endings = [clock.tick(1, [beat], failed=False, wrong_group=False) for beat in beats]
    assert endings.index(StopReason.HANG) == 40


@pytest.mark.quick
def test_a_poll_is_no_progress_in_whichever_order_it_is_seen_in_its_loop_and_in_its_call():
    def seems_to_get_on(sights):
        novelty = _Novelty()
        return any(novelty.add(sight) or novelty.steadily for sight in sights)

    assert not any(map(seems_to_get_on, itertools.product(["loop", "call"], repeat=8)))
    assert seems_to_get_on(range(3))


def test_a_deadlock_inside_destroy_process_group_is_met(tmp_path):
    """torch loses this race about one time in three, and nothing of ours may help it."""
    finished = run(
        tmp_path,
        "destroy-group-deadlock",
        "--no-variants",
        "--repeat",
        20,
        "--timeout",
        1,
        torch=OLD_TORCH,
        world_size="2,3,4",
    )
    causes = [a["cause"] for cell in finished.cells for a in cell["attempts"] if a["cause"]]
    assert causes and all(c["kind"] == "hang" and "destroy_process_group" in c["message"] for c in causes)


def test_watching_a_script_neither_keeps_nor_collects_its_objects(tmp_path):
    code = """
        import gc, threading, weakref
        collectors = set()
        gc.callbacks.append(lambda *_: collectors.add(threading.get_ident()))
        gc.set_threshold(25)
        def step():
            batch = torch.ones(1)
            gone = weakref.ref(batch)
            gc.collect(0); time.sleep(0.6)
            del batch
            assert gone() is None
        for _ in range(10): step()
        assert collectors == {threading.get_ident()}
        """
    write_scenario(tmp_path, "frees", code, timeout=12)
    assert run(tmp_path / "run", tmp_path / "frees", torch=TORCH, ray=False).cells[0]["verdict"] == "passed"


def test_a_watched_functions_variables_go_when_it_returns(tmp_path):
    code = """
        import gc, weakref
        gc.disable()
        def step():
            batch = torch.ones(1)
            time.sleep(1)
            return weakref.ref(batch)
        for _ in range(3):
            gone = step()
            time.sleep(0.1)  # for a sample that is under way
            assert gone() is None
        """
    write_scenario(tmp_path, "frees", code)
    assert run(tmp_path / "run", tmp_path / "frees", torch=TORCH, ray=False).cells[0]["verdict"] == "passed"
