"""Errors are quoted by what went wrong, with their cure, and point at the line where they began."""

import subprocess
import sys
import textwrap
import traceback

import pytest

from matrix.core.quoting import gist, quote
from matrix.core.text import printable
from matrix.diagnosis.diagnose import diagnose
from matrix.diagnosis.joblog.reading import read
from matrix.diagnosis.origin import origin_of
from matrix.store.results import Cause

INNER = "def inner():\n    raise ValueError('the batch has no labels')\n"
LONG = (
    f"Loading \x1b[1mfailed\x1b[0m. {'The default has changed. ' * 20}\n"
    "\tIt can be loaded. Set `strict` to `False` to load it.\n"
    "Set TORCH_LOGS=+all for more."
)


def raised(code):
    """The failure of that code, as `job.py`, whose line 2 raises the first error."""
    try:
        exec(compile(INNER + textwrap.dedent(code).strip(), "job.py", "exec"), {"traceback": traceback})
    except Exception as error:
        text = "".join(traceback.format_exception(type(error), error, error.__traceback__.tb_next))
        return Cause(
            rank=0, kind="exception", exception=type(error).__name__, message=str(error), traceback=text
        )


def handled(statement):
    return raised(
        f"try: inner()\nexcept ValueError as e: kept, text = e, traceback.format_exc(); {statement}"
    )


def test_styling_goes_and_other_control_characters_are_spelt_out():
    assert printable("\x1b[1;31mred\x1b[0m \x1b[2J\x00") == r"red \x1b[2J\x00"


def test_a_long_message_keeps_its_opening_and_its_cure():
    assert gist(LONG) == "Loading failed. [...] Set `strict` to `False` to load it."
    assert gist("It broke.\nDetails follow.\nPass `fix=True`.") == "It broke. Pass `fix=True`."
    assert gist("It broke.\nUse the viewer (https://example.org/?tab=graph).") == "It broke."


FIRST = "ValueError: the batch has no labels"
WRAPPERS = [
    ("raise OSError(f'No data:\\n{e}') from e", f"{FIRST} (raised again as OSError)", 2),
    ("raise OSError(f'No data: {e}')", f"{FIRST} (raised again as OSError)", 2),
    ("raise OSError('No data') from e", f"OSError: No data (caused by {FIRST})", 2),
    ("raise OSError(f'Worker 0 died. Original {text}') from None", f"{FIRST} (raised again as OSError)", 2),
    ("raise OSError('the fallback failed too')", "OSError: the fallback failed too", 4),
    ("raise OSError('No data') from None", "OSError: No data", 4),
]


@pytest.mark.parametrize(("statement", "quoted", "line"), WRAPPERS)
def test_the_error_inside_a_wrapper_is_the_same_in_a_cell_and_in_a_log(statement, quoted, line):
    cause = handled(statement)
    assert (cause.summary(), origin_of(cause).at) == (f"rank 0: {quoted}", f"job.py:{line}")
    diagnosis = diagnose(read(textwrap.indent(cause.traceback, "[rank0]: ")).incidents)
    assert quoted.partition(" (raised")[0] in diagnosis.summary
    assert diagnosis.advice.startswith(f"Start at job.py:{line},")


@pytest.mark.skipif(sys.version_info < (3, 11), reason="it has no ExceptionGroup")
def test_a_group_is_quoted_by_its_member():
    cause = handled("raise ExceptionGroup('tasks failed', [kept])")
    assert cause.summary() == f"rank 0: {FIRST} (raised again as ExceptionGroup)"
    assert origin_of(cause).at == "job.py:2"


@pytest.mark.parametrize("style", ["auto", "short"])
def test_pytests_report_gives_the_same_line(tmp_path, style):
    test = "def test_it():\n    try: inner()\n    except ValueError as e: raise OSError('No data') from e\n"
    (tmp_path / "test_job.py").write_text(INNER + test)
    command = [sys.executable, "-m", "pytest", f"--tb={style}", "--no-header", "-rN", "-q"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    origin = origin_of(
        Cause(rank=0, kind="exception", exception="OSError", message="No data", traceback=report)
    )
    assert (origin.at, origin.own.source) == ("test_job.py:2", INNER.splitlines()[1].strip())


def stack(*frames, error):
    lines = (f'  File "{file}", line 7, in {function}\n    {source}\n' for file, function, source in frames)
    name, _, message = error.partition(": ")
    text = f"Traceback (most recent call last):\n{''.join(lines)}{error}\n"
    return origin_of(Cause(rank=0, kind="exception", exception=name, message=message, traceback=text))


def test_a_call_is_named_only_where_the_traceback_shows_it():
    own, site = ("src/train.py", "main", "use(torch.load(path), torch.ones(1))"), "/env/site-packages"
    loading = stack(own, (f"{site}/torch/serialization.py", "load", "raise"), error="OSError: no file")
    assert (loading.at, loading.call, loading.library) == ("src/train.py:7", "torch.load", None)
    assert stack(own, error="RuntimeError: either of them").call is None
    missing = stack(
        own, (f"{site}/kit/agent.py", "use", "x"), error="ImportError: No module named 'torch._six'"
    )
    assert (missing.call, missing.library) == ("torch._six", ("kit", "kit/agent.py:7"))


def test_an_error_with_no_traceback_or_no_message_is_quoted():
    assert [quote("KeyError", "'lr'"), quote("SIGSEGV", ""), quote(None, "exited")] == [
        "KeyError: 'lr'",
        "SIGSEGV",
        "exited",
    ]
