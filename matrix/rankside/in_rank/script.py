"""Do in this interpreter what `python script.py` or `python -m module` would, and end a forked rank."""

from __future__ import annotations

import atexit
import builtins
import contextlib
import gc
import importlib.machinery
import io
import os
import sys
import threading
import types
from typing import NoReturn

from .. import processes
from ..messages import BodyStarted
from . import exceptions, hooks, reporter


def run(argv: list[str]) -> int:
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    reporter.report(BodyStarted())
    try:
        if argv[0] == "-m":
            _run_module(argv[1], argv[2:])
        else:
            _run_file(argv, main)
        code = 0
    except SystemExit as request:
        code = _exit_code(request)
        if code:
            exceptions.report(request, "main")
    except BaseException as error:
        exceptions.report(error, "main")
        frames = error.__traceback__
        while frames is not None and frames.tb_frame.f_globals is globals():
            frames = frames.tb_next
        sys.last_type, sys.last_value, sys.last_traceback = type(error), error, frames
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        code = 1
    reporter.report_end()
    return code


def _run_file(argv: list[str], main: types.ModuleType) -> None:
    path = os.path.abspath(argv[0])
    _begin(argv, os.path.dirname(os.path.realpath(path)))
    loader = importlib.machinery.SourceFileLoader("__main__", path)
    vars(main).update(__file__=path, __loader__=loader, __cached__=None)
    exec(compile(loader.get_data(path), path, "exec", dont_inherit=True), vars(main))


def _run_module(name: str, arguments: list[str]) -> None:
    import runpy

    _begin(["-m", *arguments], os.getcwd())
    runpy._run_module_as_main(name)  # type: ignore[attr-defined]  # what the interpreter itself calls


def _begin(argv: list[str], first_on_path: str) -> None:
    sys.argv = list(argv)
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = first_on_path


def _exit_code(request: SystemExit) -> int:
    if request.code is None or isinstance(request.code, int):
        return request.code or 0
    print(request.code, file=sys.stderr)
    return 1


def leave_quickly(code: int) -> NoReturn:
    """Do everything of an interpreter's shutdown that a script can rely on, without the teardown."""
    threading._shutdown()  # type: ignore[attr-defined]
    run_exit_handlers()
    if code == 0:
        reporter.wait_for_peers()
    hooks.real_exit(code & 0xFF)


def run_exit_handlers() -> None:
    """Run them, and flush the files that are still open."""
    atexit._run_exitfuncs()
    # The fork server's objects are frozen, so this sees only what the script made.
    files = [item for item in gc.get_objects() if type(item) in (io.TextIOWrapper, io.BufferedWriter)]
    for file in [*files, sys.stdout, sys.stderr]:
        with contextlib.suppress(Exception):
            file.flush()
    processes.LIBC.fflush(None)
