"""Which failures of the target are one cause."""

from builders import cell, qualify, run_of

from matrix.store.results import Cause, RankResult
from matrix.upgrade.sides import Side

IN_TORCH = '  File "/env/site-packages/torch/serialization.py", line 9, in load\n    raise\n'


def raised(name, line, beyond=""):
    own = f'  File "tests/test_job.py", line {line}, in test\n    torch.load(path)\n'
    text = f"Traceback (most recent call last):\n{own}{beyond}{name}: it broke\n"
    return Cause(rank=0, kind="exception", exception=name, message="it broke", traceback=text)


def causes(*failures, stack=None):
    """Each failure is at a world size of its own."""
    cells = []
    for size, failure in enumerate(failures, 1):
        failed = cell("other-failure", torch="2.10.0", world_size=size, cause=failure)
        failed.attempts[0].cause, failed.attempts[0].ranks = (
            failure,
            [RankResult(rank=0, node="", stack=stack)],
        )
        cells += [cell("passed", world_size=size), failed]
    run = run_of(*cells)
    return qualify(Side(run, "2.7.1"), Side(run, "2.10.0")).causes


def test_an_error_of_torchs_is_one_cause_at_every_line_and_world_size():
    (cause,) = causes(raised("OSError", 3, IN_TORCH), raised("OSError", 8, IN_TORCH))
    assert (cause.at, cause.call) == ("tests/test_job.py:3", "torch.load")
    assert {"The same error arises at tests/test_job.py:8.", "It shows at world sizes 1 and 2."} <= {
        *cause.evidence
    }


def test_assertions_and_the_jobs_own_errors_are_one_cause_a_line():
    assert len(causes(raised("AssertionError", 3, IN_TORCH), raised("AssertionError", 8, IN_TORCH))) == 2
    assert len(causes(raised("OSError", 3), raised("OSError", 8), raised("OSError", 8))) == 2


def test_a_hang_has_the_line_of_its_main_thread_and_a_crash_has_none():
    stack = (
        raised("", 3, IN_TORCH).traceback
        + 'Thread 1 (most recent call last):\n  File "log.py", line 1, in f\n'
    )
    hang = Cause(rank=0, kind="hang", message="hung: rank 0 at test_job.py:3")
    crash = Cause(rank=0, kind="signal", signal="SIGSEGV", message="Segmentation fault")
    hung, crashed = causes(hang, crash, stack=stack)
    assert hung.summary == "On torch 2.10.0, bug hangs at tests/test_job.py:3, in torch.load."
    assert (crashed.at, crashed.call) == (None, None) and "Native code crashed" in crashed.next_step
