"""matrix.run, matrix.qualify and matrix.load, called as a program or a notebook calls them."""

import asyncio
import concurrent.futures
import os
import re
import signal
import subprocess
import sys
import textwrap

import psutil
import pytest
from support import EPILOGUE, NEW_TORCH, PRELUDE, REPOSITORY, TORCH, write_scenario

import matrix

AXES = {"torch": [TORCH], "backends": ["gloo"], "world_sizes": [2], "address": "local"}
TRAINING = """
model = torch.nn.Linear(1, 1, bias=False)
torch.nn.init.ones_(model.weight)
optimizer = torch.optim.SGD(model.parameters(), lr=0.25)
for step in range(3):
    optimizer.zero_grad()
    (loss := model(torch.ones(1)).square().sum()).backward()
    optimizer.step()
    print(f"step {step} loss {loss.item()}")
"""


def state_of_this_process():
    handlers = [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)]
    return handlers, dict(os.environ), os.getcwd(), sys.unraisablehook, list(sys.path)


def test_the_manuals_example_and_a_second_call_leave_the_process_alone(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RAY_ADDRESS", "local")
    (tmp_path / "train.py").write_text(PRELUDE + TRAINING + EPILOGUE)
    (tmp_path / "matrix.py").write_text("raise SystemExit('the working folder was searched')")
    before, children, names = state_of_this_process(), {*psutil.Process().children()}, {}

    exec(re.search(r"```python\n(.*?)```", (REPOSITORY / "docs/python.md").read_text(), re.S)[1], names)
    assert str(names["answer"]).startswith(f"torch {TORCH} to {NEW_TORCH}: go")
    assert [each.summary for each in names["answer"].series if each.metric == "loss"] == [
        "equal to the last printed digit (0.01), in 6 values"
    ]

    async def as_in_a_notebook():
        return matrix.qualify(resume=True, out=tmp_path / "runs/a", progress=seen.append)

    seen = []
    os.chdir(tmp_path / "runs")  # the run's relative paths start elsewhere
    assert asyncio.run(as_in_a_notebook()) == names["answer"] and os.getcwd() == str(tmp_path / "runs")
    assert "keeping 2 finished cells; 0 left" in [each.message for each in seen]
    os.chdir(tmp_path)
    assert state_of_this_process() == before and capfd.readouterr() == ("", "")
    assert {*psutil.Process().children()} <= children  # one of an earlier test may have ended meanwhile


def test_a_run_takes_real_types_from_any_thread_and_stores_no_secret(tmp_path, capfd):
    script = tmp_path / "bug.py"
    script.write_text(PRELUDE + "assert os.environ['WAY'] == sys.argv[1] == 'a', 'told to'" + EPILOGUE)
    keys = AXES | {
        "backends": [{"name": "mine", "backend": "gloo", "env": {"API_KEY": "hunter2-of-the-backend"}}],
        "world_sizes": range(2, 3),
        "env": {"WAY": "{way}", "HF_TOKEN": "hunter2-of-the-job"},
        "param": {"way": ["a", "b"]},
        "args": ["{way}"],
    }
    with concurrent.futures.ThreadPoolExecutor() as pool:
        call = pool.submit(matrix.run, script, error="told to", out=tmp_path / "run", progress=True, **keys)
    run = call.result()
    assert [(cell.backend, cell.params, cell.verdict) for cell in run.cells] == [
        ("mine", {"way": "a"}, "passed"),
        ("mine", {"way": "b"}, matrix.Verdict.REPRODUCED),
    ]
    assert (run.exit_code(), run.qualification, run.folder) == (0, None, tmp_path / "run")
    assert "1 reproduced, 1 passed" in str(run) and repr(run) == f"<a run of 2 cells, in {run.folder}>"
    out, err = capfd.readouterr()
    assert not out and "running on" in err
    assert not [path for path in run.folder.rglob("*.*") if b"hunter2" in path.read_bytes()]


def test_an_interrupt_stops_the_run_before_it_reaches_the_caller(tmp_path):
    started = tmp_path / "started"
    code = f"open({str(started)!r}, 'a').write(f'{{os.getpid()}} ')\ntime.sleep(600)"

    def interrupt(progress):
        if started.exists() and len(started.read_text().split()) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        matrix.run(write_scenario(tmp_path, "slow", code), out=tmp_path / "run", progress=interrupt, **AXES)
    assert not any(psutil.pid_exists(int(pid)) for pid in started.read_text().split())
    assert [cell.pending for cell in matrix.load(tmp_path / "run").cells] == [True]


@pytest.mark.quick
@pytest.mark.parametrize(
    ("function", "keywords", "error", "message"),
    [
        ("run", {"world_size": [2]}, TypeError, "did you mean 'world_sizes'"),
        ("qualify", {"torch": ["2.7.1"]}, TypeError, "unexpected keyword argument 'torch'"),
        ("qualify", {"to": "2.7.1"}, matrix.InputError, "has none of uv.lock"),
        ("run", {"torch": [2.10]}, matrix.InputError, "put it in quotes"),
        ("run", {"repeat": 0}, matrix.InputError, "repeat: should be greater"),
        ("run", {"torch": ["https://me:hunter2@/"]}, matrix.InputError, "^(?!.*hunter2)"),
    ],
)
def test_bad_input_raises_and_writes_nothing(function, keywords, error, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(error, match=message):
        getattr(matrix, function)(**keywords)
    assert not os.listdir(tmp_path)


@pytest.mark.quick
def test_a_type_checker_knows_the_keywords_and_the_results(tmp_path):
    code = """
        import matrix
        answer = matrix.qualify("a.py", from_="2.7.1", to="2.8.0", world_sizes=[2], env={"A": "1"})
        number: int = answer.decision
        matrix.run(world_sizes=["two"])
        matrix.run(backend="gloo")
        matrix.load("run").qualification.decision
    """
    (tmp_path / "use.py").write_text(textwrap.dedent(code))
    mypy = [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "use.py"]
    said = subprocess.run(mypy, cwd=REPOSITORY, capture_output=True, text=True).stdout
    assert re.findall(r"use.py:(\d+): error", said) == ["4", "5", "6", "7"], said
    assert (REPOSITORY / "matrix" / "py.typed").exists()
