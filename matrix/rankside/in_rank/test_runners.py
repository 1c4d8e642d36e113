"""Hear how each test ended. A runner catches its tests' exceptions, and exits with only a number."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Callable

from ..messages import TestSeen
from . import exceptions, reporter


def watch_unittest(result: Any) -> None:
    for method in ("addError", "addFailure", "addSubTest"):
        _listen(result.TestResult, method, _unittest_failed)
    _listen(result.TestResult, "addSuccess", lambda *_, **__: reporter.report(TestSeen(passed=True)))
    for method in ("startTestRun", "startTest", "addSkip"):  # a skipped class starts no test
        _listen(result.TestResult, method, lambda *_, **__: reporter.report(TestSeen(passed=False)))


def watch_pytest(runner: Any) -> None:
    # It is called once the report is final: an expected failure is no longer a failure by then.
    _listen(runner, "check_interactive_exception", _pytest_ended)
    _listen(runner, "collect_one_node", lambda *_, **__: reporter.report(TestSeen(passed=False)))


def _listen(owner: Any, name: str, listener: Callable[..., None]) -> None:
    original = getattr(owner, name, None)
    if original is None:
        return

    @functools.wraps(original)
    def heard(*args: Any, **kwargs: Any) -> Any:
        with contextlib.suppress(Exception):  # a runner that we misread must still run
            listener(*args, **kwargs)
        return original(*args, **kwargs)

    setattr(owner, name, heard)


def _unittest_failed(*args: Any, **kwargs: Any) -> None:
    info = kwargs.get("err", args[-1])
    if isinstance(info, tuple) and isinstance(info[1], BaseException):
        exceptions.report(info[1], "test")


def _pytest_ended(call: Any, report: Any) -> None:
    reporter.report(TestSeen(passed=report.passed and call.when == "call"))
    if report.failed and call.excinfo is not None:
        exceptions.report(call.excinfo.value, "test")
