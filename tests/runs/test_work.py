"""Go means that the target did the old side's work. Each fault is planted on the target."""

import json
import subprocess

import pytest
from support import (
    NEW_TORCH,
    OLD_TORCH,
    PRELUDE,
    TORCH,
    matrix,
    qualified,
    run,
    write_files,
    write_jobs,
    write_scenario,
)

ON_A_SIDE = PRELUDE + f"NEW = torch.__version__.startswith({NEW_TORCH!r})\n"
TRAINS = """
def train(steps):
    weight = torch.ones(1, requires_grad=True)
    optimizer = torch.optim.SGD([weight], lr=0.1)
    for step in steps:
        weight.sum().backward(); optimizer.step()
"""
PRINTS = "for step in range({}): print('step', step, 'loss', 1 / (step + 1))\n"
MONITOR = """
import threading
def monitor():
    if {dies}: raise FileNotFoundError("nvidia-smi")
thread = threading.Thread(target=monitor, daemon={daemon}); thread.start(); thread.join()
"""
RESUMES = """
path = os.path.expanduser({path!r})
start = torch.load(path)["step"] + 1 if os.path.exists(path) else 0
dist.barrier()
for step in range(start, 20):
    print("step", step)
    if rank == 0 and step % {every} == {every} - 1: torch.save({{"step": step}}, path)
"""
# The code, what it makes of the decision, and what the answer must say.
SCRIPTS = {
    "leaves-early": (
        "for _ in range(0 if NEW else 300): dist.all_reduce(torch.ones(1))",
        "no-go",
        f"0 collectives on torch {NEW_TORCH}, against 600 on torch {TORCH}",
    ),
    "three-of-300": (TRAINS + "train(range(3 if NEW else 300))", "no-go", "6 optimizer steps on torch"),
    "one-step-short": (TRAINS + "train(range(300 - NEW))", "no-go", "598 optimizer steps"),
    "one-rank-idles": (PRINTS.format("0 if NEW and rank else 20"), "no-go", "20 printed steps"),
    "no-optimizer": (
        "for _ in range(2 if NEW else 20): torch.ones(1, requires_grad=True).sum().backward()",
        "no-go",
        "4 backward calls",
    ),
    "logs-an-error": (
        "import logging\n"
        "try: torch.optim.lr_scheduler.ReduceLROnPlateau(torch.optim.SGD([torch.ones(1)], 1), **"
        "({'verbose': False} if NEW else {}))\n"
        "except Exception: logging.exception('trial failed')\n" + PRINTS.format(5),
        "no-go",
        "an error was logged, and the job went on: TypeError",
    ),
    "logs-to-a-file": (
        "import logging\nlogging.basicConfig(filename=os.devnull)\n"
        "try: 1 / (not NEW)\nexcept Exception: logging.exception('failed')",
        "no-go",
        "ZeroDivisionError",
    ),
    "prints-it-later": (
        "import traceback\nkept = ''\ntry: {}[0] if NEW else 0\n"
        "except Exception: kept = traceback.format_exc()\nprint(kept)",
        "no-go",
        "KeyError",
    ),
    "monitor-dies-on-the-target": (
        MONITOR.format(dies="NEW", daemon=True) + PRINTS.format(5),
        "no-go",
        "a thread died",
    ),
    "the-working-thread-dies": (
        "import threading\ndef work():\n    " + PRINTS.format(5) + "    raise OSError('lost')\n"
        "thread = threading.Thread(target=work, daemon=True); thread.start(); thread.join()",
        "incomplete",
        "failing on both sides",
    ),
    "nothing-left-to-train": (TRAINS + "train(range(20, 20))", "incomplete", "took no step"),
    "finished-before": (
        "torch.save({'step': 19}, f'{rank}.pt')\nstart = torch.load(f'{rank}.pt')['step'] + 1\n"
        + PRINTS.format("start, 20"),
        "incomplete",
        "took no step",
    ),
    "old-side-got-further": (
        PRINTS.format("3 if NEW else 30") + "dist.barrier()\nassert NEW",
        "incomplete",
        "before it failed there",
    ),
    "daemon-monitor-dies": (MONITOR.format(dies=True, daemon=True) + PRINTS.format(5), "go", None),
    "plain-monitor-dies": (MONITOR.format(dies=True, daemon=False) + TRAINS + "train(range(5))", "go", None),
    "one-rank-saves-at-length": (
        MONITOR.format(dies=True, daemon=True)
        + PRINTS.format(5)
        + "(kept := dist.barrier(async_op=True)).wait()\ndist.destroy_process_group()\ntime.sleep(3 * rank)",
        "go",
        None,
    ),
    "logs-on-both-sides": (
        "import traceback\ntry: raise OSError(f'worded {NEW}')\nexcept OSError: traceback.print_exc()",
        "go",
        None,
    ),
    "chatty-old-side": (TRAINS + "train(range(5))\n" + PRINTS.format("0 if NEW else 50"), "go", None),
    "scaler-skips-a-step": (
        "weight = torch.ones(1, requires_grad=True)\n"
        "optimizer, scaler = torch.optim.SGD([weight], lr=0.1), torch.amp.GradScaler('cpu')\n"
        "for step in range(20):\n"
        "    scaler.scale(weight.sum() * (float('inf') if NEW and step == 3 else 1)).backward()\n"
        "    scaler.step(optimizer); scaler.update(); optimizer.zero_grad()",
        "incomplete",  # its work is the same, but not its training
        "gradient scaler may have skipped them",
    ),
    "reference-group-first": ("dist.all_reduce(torch.ones(1))", "go", None),
}
REFERENCE_FIRST = """
import time, torch, torch.distributed as dist
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
time.sleep(3)
dist.destroy_process_group()
"""
SAVES = """
import argparse
parser = argparse.ArgumentParser(); parser.add_argument("--save"); parser.add_argument("--resume")
given, start = parser.parse_args(), 0
if given.resume:
    try: start = {load}
    except Exception as error: print("starting afresh:", type(error))
for step in range(start, 8): print("step", step)
if given.save and rank == 0: torch.save({saved}, given.save + "/ckpt.pt")
"""
READERS = {
    "never-opens": ("torch.load(given.resume + '.missing')", "4", "untested"),
    "only-lists": ("len(os.listdir(os.path.dirname(given.resume)))", "4", "untested"),
    "cannot-unpickle": ("torch.load(given.resume, weights_only=True)", "parser.parse_args()", "untested"),
    "falls-back": ("torch.load(given.resume) // (not NEW)", "4", "differs"),
    "reads": ("torch.load(given.resume)", "4", "loads"),
}


def effects_and_details(decided, name):
    changes = [each for each in decided["changes"] if each["scenario"] == name]
    effects = {each["effect"] for each in changes}
    worst = next((effect for effect in ("no-go", "incomplete") if effect in effects), "go")
    return worst, "\n".join(each["detail"] or "" for each in changes)


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    root = tmp_path_factory.mktemp("work")
    for name, (code, _, _) in SCRIPTS.items():
        write_scenario(root / "s", name, code, REFERENCE_FIRST * name.startswith("reference") + ON_A_SIDE)
    for name, (load, saved, _) in READERS.items():
        handoff = {"write": "--save {handoff}", "read": "--resume {handoff}/ckpt.pt"}
        write_scenario(root / "s", name, SAVES.format(load=load, saved=saved), ON_A_SIDE, handoff=handoff)
    return qualified(root / "run", root / "s")


@pytest.mark.slow
@pytest.mark.parametrize("name", SCRIPTS)
def test_the_target_must_do_the_old_sides_work(scripts, name):
    _, effect, words = SCRIPTS[name]
    found, details = effects_and_details(scripts[1], name)
    assert found == effect, details
    assert words in details if words else not details
    assert scripts[0].cell(name, torch=NEW_TORCH)["attempts"][0]["work"] is not None


@pytest.mark.slow
def test_an_error_on_both_sides_is_told(scripts):
    told = [each for each in scripts[1]["warnings"] if "daemon-monitor-dies" in each]
    assert len(told) == 1 and "a thread died" in told[0] and "nvidia-smi" in told[0]


@pytest.mark.slow
@pytest.mark.parametrize("name", READERS)
def test_a_checkpoint_loads_only_if_it_was_read(scripts, name):
    finished, decided = scripts
    word = READERS[name][2]
    assert (effects_and_details(decided, name)[0] == "go") == (word == "loads")
    cell = finished.cell(name, torch=NEW_TORCH, params={"written_by": TORCH})
    if word == "untested":
        assert cell["verdict"] == word and "checkpoint" in cell["reason"]
    else:
        table = matrix("report", finished.folder, "--all").stdout
        row = table.partition(f"\n{name} (gloo, world size 2)\nwriter")[2].splitlines()[2]
        assert row.split() == [TORCH, "loads", word]


@pytest.mark.slow
def test_the_sides_leavings_are_noticed_wherever_they_lie(tmp_path):
    places = {"bare": ("last.pt", 1), "cache": ("~/last.pt", 1), "halfway": (str(tmp_path / "half.pt"), 11)}
    for name, (path, every) in places.items():
        code = RESUMES.format(path=path, every=every)
        # As jobs, the sides run in turn. Side by side, neither might find what the other left.
        write_scenario(tmp_path, name, code, env={"HOME": str(tmp_path)}, project=".")
    (tmp_path / "work").mkdir()
    project = write_scenario(tmp_path, "project", RESUMES.format(path="data/last.pt", every=1))
    (project / "data").mkdir()
    write_jobs(project, tmp_path, {"linked": {"script": "repro.py", "link": ["data"]}})
    chosen = [tmp_path / name for name in ("bare/repro.py", "cache", "halfway", "linked")]
    _, decided = qualified(tmp_path / "run", *chosen, world_size=1, cwd=tmp_path / "work", ray=False)
    for name in ("repro", "cache", "halfway", "linked"):
        effect, details = effects_and_details(decided, name)
        assert effect == "incomplete" and "may resume from what an earlier one left" in details, details


# These need no torch, which is most of what a job's attempt costs.
STAGE = f"""
import importlib.metadata, os, signal, sys
NEW = importlib.metadata.version("torch").startswith({NEW_TORCH!r})
if NEW or "always" in sys.argv:
    if "raises" in sys.argv: raise RuntimeError("Weights only load failed")
    if "exits" in sys.argv: raise SystemExit(3)
    if "crashes" in sys.argv: os.kill(os.getpid(), signal.SIGSEGV)
if "version" in sys.argv: print(int(NEW))
"""
COMMANDS = {
    "in-a-script": ("./job.sh", "no-go", "stage.py died, and the job went on: RuntimeError: Weights only"),
    "in-a-pipe": ("python stage.py exits | tee log", "no-go", "exited with code 3"),
    "crashes": ("python -m stage crashes; echo done", "no-go", "crashed or was killed"),
    "unchecked": ("python -c 'import os; os.system(\"python stage.py exits\")'", "no-go", "code 3"),
    "a-module": (
        "python -c 'import os; os.system(\"exec python -m stage raises\")'",
        "no-go",
        "RuntimeError",
    ),
    "skips-a-stage": ("[ $(python stage.py version) = 1 ] || python stage.py", "no-go", "1 script on torch"),
    "old-syntax": ('python stage.py version > v; python -c "x = $(sed s/0/=/ v)"', "incomplete", "never got"),
    "old-launcher": ("[ $(python stage.py version) = 1 ] || no-torchrun train.py", "incomplete", "never got"),
    "dies-on-both": ("python stage.py raises always; true", "go", None),
}


@pytest.fixture(scope="module")
def commands(tmp_path_factory):
    root = tmp_path_factory.mktemp("commands")
    texts = {"stage.py": STAGE, "job.sh": "#!/bin/bash\npython stage.py raises\necho finished\n"}
    jobs = {name: {"command": command, "needs_group": False} for name, (command, _, _) in COMMANDS.items()}
    folder = write_jobs(write_files(root / "project", texts), root / "jobs", jobs)
    return qualified(root / "run", folder, world_size=1)[1]


@pytest.mark.parametrize("name", COMMANDS)
def test_each_process_of_a_command_counts(commands, name):
    _, effect, words = COMMANDS[name]
    found, details = effects_and_details(commands, name)
    assert found == effect, details
    assert words in details if words else not details


COUNTED = """
from torch._dynamo.testing import CompileCounter
model = torch.nn.Linear(2, 1)
optimizer, one = torch.optim.Adam(model.parameters()), torch.ones(2)
def step():
    model(one).sum().backward(); print("step"); dist.all_reduce(one); optimizer.step(); optimizer.zero_grad()
step(); dist.all_gather_object([None], 1)
counter = CompileCounter()
compiled = torch.compile(step, backend=counter)
for _ in range(3): compiled()
breaks, frames = (sum(torch._dynamo.utils.counters[name].values()) for name in ("graph_break", "frames"))
print("compiled", counter.frame_count, counter.op_count, breaks, frames)
"""


@pytest.mark.slow
def test_counting_is_alike_on_each_release_and_changes_nothing_that_is_compiled(tmp_path):
    folder = write_scenario(tmp_path, "compiles", COUNTED, fresh=True)
    finished = run(tmp_path / "run", folder, torch=f"{OLD_TORCH},{NEW_TORCH}", world_size=1, ray=False)
    counts = [cell["attempts"][0]["work"]["counts"] for cell in finished.cells]
    assert counts[0] == counts[1] and (counts[0]["collectives"], counts[0]["optimizer_steps"]) == (4, None)
    for cell in finished.cells:
        python = matrix("envs", "build", folder, "--backend", "gloo", "--torch", cell["torch"]).stdout.split()
        variables = {"RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0"}
        variables |= {"MATRIX_BACKEND": "gloo", "GLOO_SOCKET_IFNAME": "lo"}
        plain = subprocess.run([python[-1], "repro.py"], cwd=folder, env=variables, capture_output=True)
        assert plain.stdout.decode().splitlines()[-1] in finished.log(cell).splitlines()


NO_TEST_PASSES = {
    "all-skipped": "class T(unittest.TestCase):\n    @unittest.skip('no GPU')\n    def test_a(self): pass",
    "class-skipped": (
        "class T(unittest.TestCase):\n    @classmethod\n    def setUpClass(cls): raise unittest.SkipTest()\n"
        "    def test_a(self): pass"
    ),
    "none": "",
    "failure-ignored": "class T(unittest.TestCase):\n    def test_a(self): self.fail()",
}


def test_a_script_of_tests_of_which_none_passed_is_not_shown_as_passed(tmp_path):
    for name, code in NO_TEST_PASSES.items():
        write_scenario(tmp_path / "s", name, f"import unittest\n{code}\nunittest.main(exit=False)")
    finished = run(tmp_path / "run", tmp_path / "s", world_size=1, ray=False)
    assert {cell["verdict"] for cell in finished.cells} == {"untested"}, json.dumps(finished.cells)
    assert finished.process.returncode == 3
