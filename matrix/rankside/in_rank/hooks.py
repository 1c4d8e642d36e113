"""Hooks only watch. They notice failures wherever Python would only print them: threads, children, tests.

What changes the script's behaviour is a patch, and belongs in `patches`.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import sys
import threading
import time
from typing import Any, Callable, NoReturn

from .. import processes
from ..messages import ChildCodeRead, ChildExited, ChildSignalled, ExitCalled, InterpreterStarted, IsWorker
from . import exceptions, groups, peaks, probes, ray_train, reporter, source, taps, test_runners
from .imports import after_import

real_exit = os._exit


def install() -> None:
    _watch_main_thread()
    _watch_threads()
    ray_train.watch()
    peaks.install()
    os._exit = _reported_exit
    after_import(
        {
            "multiprocessing.process": _watch_process_bodies,
            "multiprocessing.popen_fork": _watch_process_ends,
            "subprocess": _watch_subprocess_ends,
            "torch.distributed.distributed_c10d": groups.watch,
            "unittest.result": test_runners.watch_unittest,
            "_pytest.runner": test_runners.watch_pytest,
        }
    )
    os.register_at_fork(after_in_child=reporter.connect)
    atexit.register(reporter.report_end)  # registered before the script's handlers, so it runs after them
    atexit.register(reporter.leave_exit_status)
    reporter.connect()
    reporter.report(InterpreterStarted(os.getppid(), processes.read("/proc/self/cmdline").split("\0")[1:20]))
    probes.start()


def _watch_main_thread() -> None:
    previous = sys.excepthook

    def excepthook(kind: type[BaseException], error: BaseException, frames: Any) -> None:
        if getattr(sys, "last_value", None) is error:  # else the script only prints one that it caught
            exceptions.report(error, "main")
        previous(kind, error, frames)

    sys.excepthook = excepthook


def _reporting(body: Callable[[], Any], origin: str) -> Callable[[], Any]:
    def run() -> Any:
        try:
            return body()
        except SystemExit as request:
            if request.code and origin != "thread":
                exceptions.report(request, origin)
            raise
        except BaseException as error:
            exceptions.report(error, origin)
            raise

    return run


def _watch_threads() -> None:
    # Not threading.excepthook: Python 3.7 lacks it, and scripts replace it.
    bootstrap = threading.Thread._bootstrap_inner  # type: ignore[attr-defined]

    def reporting_bootstrap(thread: Any) -> None:
        assigned = {"run": thread.run} if "run" in vars(thread) else {}
        thread.run = _reporting(thread.run, "thread")
        try:
            bootstrap(thread)
        finally:
            vars(thread).pop("run", None)
            vars(thread).update(assigned)

    threading.Thread._bootstrap_inner = reporting_bootstrap  # type: ignore[attr-defined]


def _watch_process_bodies(module: Any) -> None:
    bootstrap = module.BaseProcess._bootstrap

    def reporting_bootstrap(process: Any, *args: Any, **kwargs: Any) -> Any:
        reporter.report(IsWorker(process.daemon))
        process.run = _reporting(process.run, "main")
        try:
            return bootstrap(process, *args, **kwargs)
        finally:
            reporter.report_end()

    exitcode = module.BaseProcess.exitcode.fget

    @functools.wraps(exitcode)
    def reporting_exitcode(process: Any) -> Any:
        code = exitcode(process)
        if code:
            reporter.report(ChildCodeRead(process.pid))
        return code

    module.BaseProcess._bootstrap = reporting_bootstrap
    module.BaseProcess.exitcode = property(reporting_exitcode)


def _report_after(kind: Any, method: str) -> None:
    original = getattr(kind, method)

    @functools.wraps(original)
    def reporting(child: Any, *args: Any, **kwargs: Any) -> Any:
        running = child.returncode is None
        result = original(child, *args, **kwargs)
        if running and child.returncode is not None:
            reporter.report(ChildExited(time.time(), child.pid, child.returncode))
        return result

    setattr(kind, method, reporting)


def _report_signal(child: Any, sig: int) -> None:  # Popen's own name for it, which callers may use
    reporter.report(ChildSignalled(child.pid, int(sig)))


def _watch_process_ends(module: Any) -> None:
    _report_after(module.Popen, "poll")
    taps.listen(module.Popen, "_send_signal", _report_signal)


def _watch_subprocess_ends(module: Any) -> None:
    _report_after(module.Popen, "_handle_exitstatus")
    taps.listen(module.Popen, "send_signal", _report_signal)


def _reported_exit(status: int) -> NoReturn:
    with contextlib.suppress(Exception):
        caller = sys._getframe(1)
        if status == 0 and source.nothing_follows(caller):
            reporter.report_end()
        reporter.report_work()
        reporter.report(ExitCalled(status))
    real_exit(status)
